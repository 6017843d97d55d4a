"""Stability, hidden modes and edge cases of the norms."""

import control as ct
import networkx as nx
import numpy as np
import pytest
import scipy.signal

import optlti as ol

pytestmark = pytest.mark.parametrize("engine", ["control", "modal"])

INFINITE = ol.variance, ol.h2_norm, ol.hinf_norm, ol.hump, ol.settling_time


@pytest.mark.parametrize(
    ("system", "rate"),
    [
        (ct.tf(1, [1, 1.5], True), 1.5),
        (ct.tf(1, [1, 1], True), 1),
        (ct.tf(1, np.poly([1, 0.3, 0.7]), True), 1),
        (ct.tf(1, [1, -1, 1], True), 1),
        (ct.tf(1, [1, -2]), np.exp(2)),
        (ct.tf(1, [1, 0, 2]), 1),
        (ol.gradient_descent(ol.spectrum([1, 4]), alpha=0.5), 1),
        (ol.gradient_descent(ol.interval(1, 4), alpha=1), 3),
        (ol.gradient_descent(ol.interval(1, 4), alpha=0), 1),
        (ol.heavy_ball(ol.torus(5), beta=1), 1),
    ],
)
def test_unstable_systems(system, rate, engine):
    assert ol.rate(system, engine=engine) == pytest.approx(rate, rel=1e-14)
    assert [analysis(system, engine=engine) for analysis in INFINITE] == [np.inf] * 5
    response = ol.impulse_response(system, engine=engine)
    assert response.energy == np.inf and np.isfinite(response.y).all()


@pytest.mark.parametrize("n", [5, 40, 135])
@pytest.mark.parametrize("dt", [True, 0])
def test_consensus_with_the_average_projected_out(n, dt, engine):
    laplacian = nx.laplacian_matrix(nx.path_graph(n)).toarray()
    A = np.eye(n) * bool(dt) - 0.3 * laplacian
    system = ct.ss(A, np.eye(n), np.eye(n) - 1 / n, 0, dt)
    steps = 0.3 * 4 * np.sin(np.pi * np.arange(1, n) / (2 * n)) ** 2
    expected = (1 / (steps * (2 - steps * bool(dt)))).sum()
    assert ol.variance(system, engine=engine) == pytest.approx(expected, rel=1e-9)
    assert ol.hinf_norm(system) == pytest.approx(1 / steps[0], rel=1e-9)
    assert np.trace(ol.covariance(system, engine=engine)) == pytest.approx(expected, rel=1e-9)
    assert ol.rate(system, engine=engine) == 1 and ol.hump(system, engine=engine) == np.inf


def test_hidden_unstable_modes_in_mixed_coordinates(engine):
    A = scipy.linalg.block_diag(0.5, [[1.2, 1], [-1, 1.2]], [[1, 1], [0, 1]])
    B, C = np.array([[1.0], [1], [2], [0], [0]]), np.array([[1.0, 0, 0, 3, 1]])
    turn = scipy.stats.ortho_group.rvs(5, random_state=1)
    system = ct.ss(turn @ A @ turn.T, turn @ B, C @ turn.T, 0, True)
    assert ol.variance(system, engine=engine) == pytest.approx(4 / 3, rel=1e-7)
    assert ol.hinf_norm(system, engine=engine) == pytest.approx(2, rel=1e-7)


def test_a_badly_scaled_unstable_mode_is_not_hidden(engine):
    system = ct.ss(np.diag([0.5, 1.5]), [[1], [1e-20]], [[1, 1e20]], 0, True)
    assert ol.variance(system, engine=engine) == np.inf


@pytest.mark.parametrize(
    "method", [ol.gradient_descent, ol.heavy_ball, ol.nesterov, ol.triple_momentum]
)
@pytest.mark.parametrize("problem", [[[5]], 5 * np.eye(3), ol.interval(5, 5), ol.torus(3)], ids=str)
def test_a_condition_number_of_one(method, problem, engine):
    system = method(problem)
    (row,) = ol.compare(system, engine=engine)
    size = system.problem.spectrum.size
    expected = 0, size, 1, 1, system.nstates / size
    found = [row[key] for key in ("rate", "variance", "hinf_norm", "hump", "settling_time")]
    assert found == pytest.approx(expected, abs=1e-14)
    assert not ol.poles(system, engine=engine).any()
    assert ol.impulse_response(system, engine=engine).y[0, 1] ** 2 == pytest.approx(size)


def test_no_momentum_is_gradient_descent(engine):
    plain, heavy = (
        ol.gradient_descent(ol.torus(7), alpha=0.3),
        ol.heavy_ball(ol.torus(7), alpha=0.3, beta=0),
    )
    for analysis in (ol.variance, ol.hinf_norm, ol.rate):
        assert analysis(heavy, engine=engine) == pytest.approx(analysis(plain), rel=1e-12)


def test_feedthrough_and_static_gains(engine):
    assert ol.variance(ct.tf([2, 0], [1, -0.5], True), engine=engine) == pytest.approx(16 / 3)
    lead = ct.tf([2, 1], [1, 3])
    assert ol.variance(lead, engine=engine) == np.inf
    assert ol.hinf_norm(lead, engine=engine) == pytest.approx(2)
    (row,) = ol.compare(ct.ss([], [], [], [[3, 4]], True), engine=engine)
    assert [row[key] for key in ("rate", "variance", "hinf_norm")] == pytest.approx([0, 25, 5])


@pytest.mark.parametrize("dt", [None, 0.1, True])
def test_scipy_systems(dt, engine):
    options = {} if dt is None else {"dt": dt}
    model = scipy.signal.TransferFunction([1, 0.3], [1, 0.4, 0.5], **options)
    expected = ct.norm(ct.tf([1, 0.3], [1, 0.4, 0.5], dt or 0), 2)
    for form in (model, model.to_ss(), model.to_zpk()):
        assert ol.h2_norm(form, engine=engine) == pytest.approx(expected, rel=1e-12)


def test_repeated_poles_are_not_split(engine):
    A = scipy.linalg.companion(np.poly([0.75] * 6))
    np.testing.assert_array_equal(ol.poles(A, dt=True, engine=engine), [0.75] * 6)


def test_an_instability_strictly_inside_the_interval(engine):
    # Stable at both ends; the root locus leaves the unit circle between them.
    G = ct.tf(np.poly([0.9 + 0.05j, 0.9 - 0.05j]), np.poly([1, 0.99, 0.99]), True)
    system = ol.from_loop(G, ol.interval(1e-4, 0.5))
    grid = np.geomspace(1e-4, 0.5, 3000)
    radii = np.array(
        [abs(np.roots(np.polyadd(G.den[0][0], lam * G.num[0][0]))).max() for lam in grid]
    )
    assert radii[0] < 1 and radii[-1] < 1 < radii.max()
    assert ol.rate(system, engine=engine) == pytest.approx(radii.max(), abs=1e-7)
    assert ol.rate(system).eigenvalue == pytest.approx(grid[radii.argmax()], rel=1e-2)
    assert ol.variance(system, engine=engine) == np.inf and not ol.margins(system).stable
    # A spectrum that skips the unstable stretch is stable.
    for values in (grid[radii < 1], grid[[0, -1]]):
        gapped = system.on(ol.spectrum(values))
        assert ol.rate(gapped) == pytest.approx(radii[np.isin(grid, values)].max(), abs=1e-10)
    assert ol.h2_norm(gapped, engine=engine) == pytest.approx(
        ol.h2_norm(gapped.realize()), rel=1e-8
    )
    assert len(ol.margins(gapped).stable_ranges) == 2


@pytest.mark.parametrize("pace", [1e-100, 1e-13, 1e13, 1e60])
def test_the_unit_of_time_changes_nothing(pace, engine):
    system = ct.ss(pace * np.array([[0, 1], [-1, -0.2]]), [[0], [pace]], [[1, 0]], 0)
    norm = ol.hinf_norm(system, engine=engine)
    assert (norm, norm.frequency / pace) == pytest.approx((5 / 0.99**0.5, 0.98**0.5), rel=1e-6)
    assert ol.variance(system, engine=engine) / pace == pytest.approx(2.5, rel=1e-12)
    assert ol.covariance(system, engine=engine)[0, 0] / pace == pytest.approx(2.5, rel=1e-12)


@pytest.mark.parametrize("damping", [1e4, 1e8, 1e14, 1e20])
def test_a_stiff_system_keeps_its_slow_pole(damping, engine):
    flow = ol.accelerated_flow([[1]], damping=damping)
    for system in (ct.tf(1, [1, damping, 1]), flow, flow.realize()):
        assert ol.variance(system, engine=engine) * damping == pytest.approx(0.5, rel=1e-9)
        assert ol.hinf_norm(system, engine=engine) == pytest.approx(1, rel=1e-9)
    assert ol.variance(ct.tf(1, [1, damping, 0]), engine=engine) == np.inf


def test_hidden_double_integrators_in_continuous_time(engine):
    laplacian = nx.laplacian_matrix(nx.cycle_graph(6)).toarray()
    A = np.kron([[0, 1], [0, 0]], np.eye(6)) - np.kron([[0, 0], [0.7, 1.1]], laplacian)
    B, C = np.kron([[0], [1]], np.eye(6)), np.kron([[1, 0]], np.eye(6) - 1 / 6)
    expected = (1 / (2 * 0.77 * np.array([1, 1, 3, 3, 4]) ** 2)).sum()
    assert ol.variance(ct.ss(A, B, C, 0), engine=engine) == pytest.approx(expected, rel=1e-9)


def test_a_mimo_transfer_function_is_not_rounded(engine):
    entries = [ct.tf(1, np.poly([pole] * 4), True) for pole in (0.99, 0.98)]
    stacked = ct.combine_tf([[entries[0], entries[1]], [entries[1], 2]])
    one, other = map(ol.variance, entries)
    assert ol.variance(stacked, engine=engine) == pytest.approx(one + 2 * other + 4, rel=1e-9)
    assert ol.rate(stacked, engine=engine) == ol.rate(entries[0])
    assert np.isfinite(ol.hump(stacked, engine=engine))
    shared = ct.tf([[[1]], [[1, 2]]], [[[1, 1, 3]], [[1, 1, 3]]])
    assert len(ol.poles(shared, engine=engine)) == 2
    assert ol.hinf_norm(shared, engine=engine) == pytest.approx(ct.linfnorm(shared)[0])


def test_the_poles_of_a_non_normal_matrix(engine):
    def toeplitz(n):
        return 0.1 * np.eye(n) + 0.6 * np.eye(n, k=-1) + 0.02 * np.eye(n, k=1)

    expected = 0.1 + 2 * np.sqrt(0.012) * np.cos(np.pi * np.arange(60, 0, -1) / 61)
    assert ol.rate(toeplitz(60), dt=True, engine=engine) == pytest.approx(expected[-1], rel=1e-14)
    np.testing.assert_allclose(np.sort(ol.poles(toeplitz(60), dt=True)), expected, atol=1e-14)
    slowest = 0.1 + 2 * np.sqrt(0.012) * np.cos(np.pi / 151)
    assert ol.rate(toeplitz(150), dt=True, engine=engine) == pytest.approx(slowest, rel=1e-13)
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(150, 150)))[0]
    with pytest.raises(ValueError, match="Rounding decides"):
        ol.rate(turn @ toeplitz(150) @ turn.T, dt=True, engine=engine)
    grcar = sum(np.eye(140, k=k) for k in range(4)) - np.eye(140, k=-1)  # its poles' mean is 1
    assert ol.hump(grcar, dt=0, engine=engine) == np.inf


def test_a_system_without_inputs(engine):
    system = ct.ss([[0.5, 1], [0, 0.3]], np.zeros((2, 0)), np.eye(2), np.zeros((2, 0)), True)
    assert (
        not ol.covariance(system, engine=engine).any() and not ol.gain_response(system).gain.any()
    )
    assert not ol.impulse_response(system, engine=engine).y.any()


@pytest.mark.parametrize("seed", range(60))
def test_a_mode_on_the_boundary_counts_only_if_reached_and_seen(seed, engine):
    rng, dt, hidden_from = np.random.default_rng(seed), bool(seed % 2), seed // 2 % 3
    A, B, C = rng.normal(size=(5, 5)), rng.normal(size=(5, 2)), rng.normal(size=(2, 5))
    A[:3, :3] = 0.9 * A[:3, :3] / np.linalg.norm(A[:3, :3], 2) - np.eye(3) * (not dt)
    A[3:, 3:] = [dt * np.eye(2), [[dt, 1], [0, dt]], [[0, 1], [-1, 0]]][seed // 6 % 3]
    expected = ct.norm(ct.ss(A[:3, :3], B[:3], C[:, :3], 0, dt), 2) if hidden_from < 2 else np.inf
    if hidden_from == 1:
        A[:3, 3:] = C[:, 3:] = 0
    else:
        A[3:, :3], B[3:] = 0, B[3:] * hidden_from
    turn = scipy.stats.ortho_group.rvs(5, random_state=seed)
    system = ct.ss(turn @ A @ turn.T, turn @ B, C @ turn.T, 0, dt)
    assert ol.h2_norm(system, engine=engine) == pytest.approx(expected, rel=1e-7)
