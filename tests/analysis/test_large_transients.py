"""The hump and the settling time of systems whose modes mix, against plain iteration."""

import control as ct
import networkx as nx
import numpy as np
import pytest
from oracles import draws
from scipy import sparse
from scipy.linalg import expm
from scipy.optimize import minimize_scalar

import optlti as ol
from optlti.numerics import band_norms, krylov, large_norms, lyapunov, snapshots, strips
from optlti.numerics.triangular import lapack_form

s, z = ct.tf("s"), ct.tf("z")


@pytest.fixture(params=["compact", "dense"])
def held(request, monkeypatch):
    """Treat small systems as large ones, or no system."""
    fewest = 0 if request.param == "compact" else 10**6
    monkeypatch.setattr(large_norms, "LARGE", fewest)
    monkeypatch.setattr(strips, "FEWEST", fewest)
    monkeypatch.setattr(snapshots, "FEWEST", fewest + 20)
    monkeypatch.setattr(strips, "HEIGHT", 14)


def drawn(rng, kind):
    """Return a stable system on a digraph or under a preconditioner, often lightly damped."""
    n = int(rng.integers(14, 40))
    if kind < 2:
        X = rng.normal(size=(2 * n, n)) * np.geomspace(1, 10 ** rng.uniform(0, 3), n)
        problem = ol.quadratic(X.T @ X, preconditioner="jacobi")
        if kind:
            return ol.accelerated_flow(problem, damping=10 ** rng.uniform(-1, 0.5))
        tuned = [ol.heavy_ball, ol.nesterov, ol.triple_momentum][rng.integers(3)](problem)
        return tuned if rng.integers(2) else ol.momentum(problem, 0.5 / problem.L, 0.95)
    links = nx.gnm_random_graph(n, 3 * n, int(rng.integers(1000)), True)
    net = ol.network(nx.compose(nx.cycle_graph(n, nx.DiGraph), links), directed=True)
    while True:
        damping = 10 ** rng.uniform(-0.5, 0.7)
        if kind == 2:
            system = ol.multi_agent(1 / (s**2 + damping * s), net, 1 + rng.uniform(0, 1) * s)
        else:
            system = ol.momentum(net, rng.uniform(0.02, 0.2), rng.uniform(-0.5, 0.6))
        if ol.rate(system) < 0.97:
            return system


def norms(system, left, right, count):
    """Return the times of a grid, and the norms there."""
    A, step = system.A, 1 if system.dt else 0.1 / abs(ol.poles(system)).max()
    advance, rows, found = A if system.dt else expm(A * step), left, []
    for _ in range(count):
        found.append(np.linalg.norm(rows @ right, 2))
        rows = rows @ advance
    return step * np.arange(count), np.array(found)


def own_states(system):
    """Return a system whose states are those in which its transient is measured."""
    if not system.problem.is_network:
        return system
    M = system.problem.matrix()
    U = np.linalg.svd(np.ones((len(M), 1)))[0][:, 1:]
    return system.on(ol.coupling(U.T @ M @ U))


def highest(system, left, right, count=400):
    times, values = norms(system, left, right, count)
    if system.dt or not (k := values.argmax()):
        return values.max()
    crests = np.flatnonzero(values[1:-1] >= np.maximum(values[:-2], values[2:])) + 1
    return max(
        -minimize_scalar(
            lambda t: -np.linalg.norm(left @ expm(system.A * t) @ right, 2),
            bounds=times[[k - 1, k + 1]],
            options={"xatol": 1e-8},
        ).fun
        for k in crests[values[crests] > 0.99 * values[k]]
    )


@pytest.mark.parametrize("seed", draws(12))
def test_against_iteration(seed, held):
    system = drawn(np.random.default_rng(seed), seed % 4)
    model = own_states(system)
    identity, n = np.eye(model.nstates), model.problem.n
    peak = ol.hump(system, engine="modal")
    assert peak.kind == "exact"
    assert peak == pytest.approx(highest(model, identity, identity), rel=1e-9)
    if seed % 4 != 2:
        rest = np.vstack([identity[:n, :n], identity[:n, :n] * bool(system.dt)])
        left = np.kron(ol.hump(system, start="rest")._start.each.left, np.eye(n))
        for start, right in ("rest", rest), ("any", identity):
            found = ol.hump(system, start=start, engine="modal")
            assert found == pytest.approx(highest(model, left, right), rel=1e-9)
    settled = ol.settling_time(system, 0.05, engine="modal")
    if system.dt:
        values = norms(model, identity, identity, int(settled) + 200)[1]
        assert settled == np.flatnonzero(values > 0.05)[-1] + 1
    else:
        values = norms(model, expm(model.A * settled), identity, 300)[1]
        assert values[0] == pytest.approx(0.05, rel=1e-8)
        assert values.argmax() == 0


@pytest.mark.parametrize("method", [ol.gradient_descent, ol.gradient_flow])
def test_a_method_of_one_state_from_rest(method, held):
    M = np.diag(np.linspace(1, 2, 30)) - 1.3 * np.eye(30, k=-1)
    system = method(ol.coupling(M), alpha=0.3)
    expected = highest(system, np.eye(30), np.eye(30))
    assert expected > 1.01
    assert ol.hump(system, start="rest", engine="modal") == pytest.approx(expected, rel=1e-9)


def test_one_start_on_a_large_problem():
    X = (rng := np.random.default_rng(5)).normal(size=(300, 140)) * np.geomspace(1, 30, 140)
    system = ol.heavy_ball(ol.quadratic(X.T @ X, preconditioner="jacobi"))
    n, x = system.problem.n, rng.normal(size=system.problem.n)
    left = np.kron(ol.hump(system, start="rest")._start.each.left, np.eye(n))
    expected = highest(system, left, np.r_[x, x][:, None], 60)
    assert ol.hump(system, start=x, engine="modal") == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    ("agent", "controller"),
    [(1 / (s**2 + s), 1 + s / 2), (1 / (s**2 + 2 * s), 1), (0.1 / (z - 1) / (z - 0.2), 1)],
)
def test_the_plateau_of_a_platoon(agent, controller, held, monkeypatch):
    verdicts = []

    def noted(*arguments):
        verdicts.append(lyapunov.bounds_all_powers(*arguments))
        return verdicts[-1]

    monkeypatch.setattr("optlti.numerics.large_responses.bounds_all_powers", noted)
    chain = ol.coupling(sparse.eye_array(50) - sparse.eye_array(50, k=-1))
    system, identity = ol.multi_agent(agent, chain, controller), np.eye(100)
    peak = ol.hump(system, engine="modal")
    assert verdicts[-1]
    assert peak == pytest.approx(highest(system, identity, identity, 600), rel=1e-10)
    times, values = norms(system, identity, identity, 200)
    np.testing.assert_allclose(peak.curve(times[::20])[1], values[::20], rtol=1e-10)


@pytest.mark.parametrize("seed", draws(20))
def test_a_lyapunov_function_never_bounds_too_low(seed):
    rng = np.random.default_rng(seed)
    A = np.diag(rng.uniform(0.9, 0.999, 6)) + np.triu(rng.normal(size=(6, 6)), 1) * 1e-3
    if continuous := seed % 2 == 1:
        A = A - np.eye(6)
    form, rows = lapack_form(A[None], continuous), np.eye(6) + 0.02 * rng.normal(size=(6, 6))
    step = expm(A) if continuous else A
    top = max(np.linalg.norm(rows @ np.linalg.matrix_power(step, k), 2) for k in range(300))
    verdicts = [
        lyapunov.bounds_all_powers(form, rows @ form.basis[0] / (top * share), form.inverse[0])
        for share in (1 - 1e-9, 1.1)
    ]
    assert verdicts == [False, True]


@pytest.mark.parametrize("gap", [1e-11, 1e-6, 1e-2, 0.5])
@pytest.mark.parametrize("share", [1, 0.2])
def test_the_side_of_a_ceiling(gap, share):
    below = np.r_[np.linspace(0, 0.45, 500), 1 - gap]
    maps = np.column_stack([below, np.r_[below[:-1], 1 + gap]])
    found = krylov.largest_eigenvalues(
        lambda which, x: maps[:, which] * x, 2, 501, ceiling=1.0, share=share
    )
    assert 1 - gap - 1e-14 <= found[0] <= 1 - (1 - share) * gap + 1e-14 and found[1] > 1


@pytest.mark.parametrize("seed", draws(6))
def test_norms_by_diagonals(seed):
    rng = np.random.default_rng(seed)
    n, below = 120, int(rng.integers(3))
    entries = rng.normal(size=(3, n, n)) + (1j * rng.normal(size=(3, n, n)) if seed % 2 else 0)
    matrices = [np.tril(np.triu(X, -below), k) for X, k in zip(entries, (4, 15, n), strict=True)]
    norm = band_norms.BandNorm(below)
    held = [norm.held(strips.Strips.of(X[None] * 1e100)) for X in matrices]
    assert [len(X) for X in held] == [below + 5, below + 16, 1]
    for count in 2, 3:
        for X, one in zip(matrices, norm.stacked(held[:count]), strict=False):
            truth, (value, vector) = 1e100 * np.linalg.norm(X, 2), norm.strongest(one)
            assert value == pytest.approx(truth, rel=1e-13)
            image = norm.images(one[None], vector)
            assert np.linalg.norm(image) == pytest.approx(truth * np.linalg.norm(vector), rel=1e-12)
            verdicts = [norm.within(one[None], truth * (1 + x)) for x in (-1e-12, 1e-12)]
            assert verdicts == [False, True]


@pytest.mark.parametrize("seed", draws(4))
def test_a_slow_rise_down_an_uneven_chain(seed, held):
    rng, n = np.random.default_rng(seed), 60
    gains = rng.uniform(0.7, 1.3, n)
    chain = ol.coupling(sparse.diags_array([gains, -gains[1:]], offsets=[0, -1]))
    if seed % 2:
        system = ol.multi_agent(rng.uniform(0.2, 0.3) / (z - 1) / (z - 0.1), chain)
    else:
        system = ol.multi_agent(1 / (s**2 + s), chain, 1 + rng.uniform(0.1, 0.3) * s)
    identity = np.eye(2 * n)
    expected = highest(system, identity, identity, 1200 - 600 * system.dt)
    assert ol.hump(system, engine="modal") == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("kind", ["chain", "digraph", "scaled"])
@pytest.mark.parametrize("seed", range(2))
def test_one_trajectory_of_many_nodes_whose_modes_mix(kind, seed):
    rng, n = np.random.default_rng(seed), 150
    M = np.eye(n) - 0.9 * np.eye(n, k=-1)
    if kind == "digraph":
        M = np.eye(n) + rng.normal(size=(n, n)) / 100
    elif kind == "scaled":
        M = rng.uniform(0.3, 1, (n, 1)) * (M + M.T) / 2
    x, beta = [rng.normal(size=n), 3 * rng.normal(size=n)], 0.9 if kind == "scaled" else 0.6
    peak = ol.hump(ol.momentum(ol.coupling(M), 0.2, beta), start=x)
    for _ in range(3000):
        x.append(x[-1] - 0.2 * M @ x[-1] + beta * (x[-1] - x[-2]))
    norms = np.linalg.norm(x, axis=1)
    assert peak.step == norms.argmax() > 1 and peak == pytest.approx(norms.max(), 1e-10)
    assert peak.curve(np.arange(500))[1] == pytest.approx(norms[:500], abs=1e-10 * peak)
