"""Responses that are held as strips or by a few rows, against dense products."""

import control as ct
import numpy as np
import pytest
from oracles import draws, norms_of_powers
from scipy import sparse
from scipy.linalg import block_diag, expm, hadamard, solve_continuous_lyapunov
from scipy.optimize import minimize_scalar

import optlti as ol
from optlti.analysis import sampling
from optlti.analysis.tracing import Trace, traced
from optlti.numerics import abreast, large_norms, large_powers, powers, snapshots, strips
from optlti.numerics.band_norms import BandNorm
from optlti.numerics.poles import Poles
from optlti.numerics.strips import Strips
from optlti.numerics.triangular import lapack_form
from optlti.systems.stored import stored_block

s, z = ct.tf("s"), ct.tf("z")


@pytest.fixture
def kept(monkeypatch):
    """Lower the sizes from which matrices are held compactly, and list the rows that are kept."""
    monkeypatch.setattr(strips, "FEWEST", 0)
    monkeypatch.setattr(strips, "HEIGHT", 24)
    monkeypatch.setattr(snapshots, "FEWEST", 40)
    monkeypatch.setattr(snapshots, "_SKETCH", 20)
    monkeypatch.setattr(abreast, "_FEWEST_TIMES", np.inf)
    monkeypatch.setattr(abreast, "FEWEST", 40)
    counts, thinned = [], snapshots.Snapshots._thinned

    def noted(*arguments):
        if (rows := thinned(*arguments)) is not None:
            counts.append(rows.shape[1])
        return rows

    monkeypatch.setattr(snapshots.Snapshots, "_thinned", noted)
    return counts


@pytest.mark.parametrize("seed", draws(10))
def test_the_algebra_of_strips(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(strips, "HEIGHT", int(rng.integers(1, 12)))
    p, n = rng.integers(12, 40, 2)

    def band(rows):
        X = rng.normal(size=(rows, n)) + (1j * rng.normal(size=(rows, n)) if seed % 2 else 0)
        first = rng.integers(-n, n)
        return np.tril(np.triu(X, first), first + rng.integers(n))[None]

    X, Y, A, values = band(p), band(p), band(n), rng.normal(size=(1, n))
    x, y, a = map(Strips.of, (X, Y, A))
    pairs = [
        (x @ a, X @ A), (x @ A, X @ A), (X @ a, X @ A), (x + y, X + Y), (Y + x, X + Y),
        (x.conj().mT @ y, X.conj().mT @ Y), (abs(x / 2).max(), abs(X / 2).max()),
        (a.diagonal(), A.diagonal(0, 1, 2)), (strips.inner(x, y), np.vdot(X, Y).real),
        (strips.with_diagonal(a, values), A + np.eye(n) * (values - A)),
    ]  # fmt: skip
    for found, expected in pairs:
        np.testing.assert_allclose(np.asarray(found), expected, atol=1e-12)


def model(rng, kind, n=90):
    """Return a discrete A whose few slow modes are far from normal, ringing or badly scaled."""
    slow = np.diag(rng.uniform(0.9, 0.97, 6)) + np.triu(rng.normal(size=(6, 6)), 1) / 10
    turn = 0.98 * np.array([[np.cos(0.3), 4 * np.sin(0.3)], [-np.sin(0.3) / 4, np.cos(0.3)]])
    A = block_diag(slow, turn, np.diag(rng.uniform(-0.1, 0.1, n - 8)))
    V = np.eye(n) + rng.normal(size=(n, n)) / n**0.5 / 3
    if kind == 1:
        V = V * 10 ** rng.uniform(-3, 3, (n, 1))
    if kind == 2:
        A = A * np.exp(1j * rng.uniform(0, 0.2, (n, 1)))
    return V @ A @ np.linalg.inv(V)


@pytest.mark.parametrize("seed", draws(6))
@pytest.mark.parametrize("left_out", [snapshots._LEFT_OUT, 30], ids=["as it is", "too much"])
def test_a_few_rows_stand_for_all(seed, left_out, kept, monkeypatch):
    monkeypatch.setattr(snapshots, "_LEFT_OUT", left_out)
    A = model(np.random.default_rng(seed), seed % 3)
    expected = norms_of_powers(A, 500)
    peak = ol.hump(A, dt=True, engine="modal")
    assert peak == pytest.approx(expected.max(), rel=1e-10)
    assert peak.step == expected.argmax()
    steps = np.arange(0, 500, 7)
    np.testing.assert_allclose(peak.curve(steps)[1], expected[steps], rtol=1e-9)
    tol = 1.001 * expected[300:].max()
    settled = ol.settling_time(A, tol, dt=True, engine="modal")
    assert settled == np.flatnonzero(expected > tol)[-1] + 1
    assert min(kept) < 30


@pytest.mark.parametrize("seed", draws(4))
@pytest.mark.parametrize("left_out", [snapshots._LEFT_OUT, 30], ids=["as it is", "too much"])
def test_the_energy_of_many_inputs_and_outputs(seed, left_out, kept, monkeypatch):
    monkeypatch.setattr(snapshots, "_LEFT_OUT", left_out)
    monkeypatch.setattr(powers, "_MANY_STATES", 0)
    A = model(rng := np.random.default_rng(seed), seed % 2)
    B, C, D = (rng.normal(size=shape) for shape in ((90, 70), (80, 90), (80, 70)))
    system, steps = ct.ss(A, B, C, D, True), np.r_[0:400:7, 3, 1]
    pulses = [D, *(C @ np.linalg.matrix_power(A, k) @ B for k in range(400))]
    norms = np.linalg.norm(pulses, axis=(1, 2))
    for response, expected in (ol.impulse_response, norms), (ol.variance_response, norms**2):
        expected = expected if response is ol.impulse_response else expected.cumsum()
        found = response(system, steps, engine="modal").outputs
        np.testing.assert_allclose(found, expected[steps], rtol=1e-9)
    assert min(kept) < 30


def test_a_response_that_is_faint_at_the_far_end_of_a_chain(kept):
    n, steps = 150, np.arange(60, 200, 9)
    links = sparse.eye_array(n) - 0.01 * sparse.eye_array(n, k=-1)
    system = ol.gradient_descent(ol.coupling(links), alpha=0.5)
    system = system.with_noise(np.eye(n, 45)).with_output(np.eye(n)[-45:])
    A = np.eye(n) - links.toarray() / 2
    expected = [np.linalg.norm(1e140 * np.linalg.matrix_power(A, k - 1)[-45:, :45]) for k in steps]
    found = ol.impulse_response(system, steps).outputs
    np.testing.assert_allclose(1e140 * found, expected, rtol=1e-9)


def chain(n, weight=1.0):
    return weight * (sparse.eye_array(n) - sparse.eye_array(n, k=-1))


def test_a_chain_that_amplifies_by_twenty_digits(kept):
    system = ol.multi_agent(0.5 / (z - 1) / (z - 0.2), ol.coupling(chain(60)))
    expected, peak = norms_of_powers(system.A, 1300), ol.hump(system, engine="modal")
    assert peak == pytest.approx(expected.max(), rel=1e-10)
    assert peak > 1e19
    assert kept
    assert ol.settling_time(system, engine="modal") == np.flatnonzero(expected > 0.01)[-1] + 1
    steps, values = peak.curve()
    np.testing.assert_allclose(values, expected[steps.astype(int)], rtol=1e-9)


def test_a_weak_link_into_a_chain_that_amplifies(kept):
    """The short chain rings longest, and what little it passes on is what settles last."""
    n, links = 100, sparse.lil_array(sparse.block_diag([chain(4, 1.27), chain(96)]))
    links[4, 3] = 1e-38
    system = ol.multi_agent(0.7 / (z - 1) / (z - 0.1), ol.coupling(links.tocsr()))
    power, settled = np.eye(2 * n), int(ol.settling_time(system, engine="modal"))
    A = sparse.csr_array(system.A)
    for _ in range(settled - 1):
        power = A @ power
    assert np.linalg.norm(power, 2) > 0.01 >= np.linalg.norm(A @ power, 2)


def test_the_curve_shows_a_narrow_peak_between_the_points_of_a_thin_grid(monkeypatch):
    monkeypatch.setattr("optlti.analysis.transient.cost_of", lambda *_: 1e9)
    peak = ol.hump(ol.multi_agent(1 / s**2, ol.coupling(chain(185)), 1 + 0.8 * s), engine="modal")
    times, values = peak.curve()
    assert values.max() == pytest.approx(peak, rel=1e-9)
    assert values[-1] < 1e-3 * peak
    assert np.count_nonzero(values > peak / 10) >= 5
    assert times[-1] > peak.step


@pytest.mark.parametrize("link", [0, 0.1])
def test_a_chain_of_pairs_that_is_its_own_real_schur_form(link):
    """Each pair has an entry below the diagonal, which a band must keep."""
    A = np.kron(np.eye(160), [[0.5, 0.2], [-1.5, 0.5]]) + 1e-3 * np.eye(320, k=2)
    A, steps = A + link * np.eye(320, k=4), np.arange(12)
    expected = [np.linalg.norm(np.linalg.matrix_power(A, k), 2) for k in steps]
    found = ol.hump(A, dt=True)
    assert found == pytest.approx(max(expected), rel=1e-10)
    np.testing.assert_allclose(found.curve(steps)[1], expected, rtol=1e-10)


def test_a_band_is_not_taken_for_a_matrix_with_entries_below_it():
    X, norm = np.eye(320) + 2 * np.eye(320, k=-2), BandNorm(1)
    found, _ = norm.strongest(norm.held(Strips.of(X[None])))
    assert found == pytest.approx(np.linalg.norm(X, 2), rel=1e-12)


@pytest.mark.parametrize(("outputs", "inputs"), [(400, 310), (310, 400)])
def test_a_chain_with_more_signals_than_states(outputs, inputs):
    rng, A = np.random.default_rng(0), 0.5 * np.eye(310) + 0.4 * np.eye(310, k=1)
    B, C, D = (rng.normal(size=x) for x in ((310, inputs), (outputs, 310), (outputs, inputs)))
    found = ol.impulse_response(ct.ss(A, B, C, D, True), [0, 1, 2], engine="modal")
    np.testing.assert_allclose(found.outputs, list(map(np.linalg.norm, (D, C @ B, C @ A @ B))))


def flow(rng, kind, n=90):
    """Return a continuous A that is far from normal, and perhaps stiff or ringing."""
    speeds = 10 ** rng.uniform(-4 * (kind == 1), 0.5, n // 2)
    turns = np.kron(np.diag(speeds), [[-0.02 if kind == 2 else -1, 1], [-1, -0.02]])
    V = np.eye(n) + rng.normal(size=(n, n)) * 0.7 / n**0.5
    return V @ turns @ np.linalg.inv(V) * 10 ** rng.uniform(-5, 5)


@pytest.mark.parametrize("seed", draws(6))
def test_short_times_by_a_series(seed, kept):
    rng = np.random.default_rng(seed)
    A = flow(rng, seed % 3)
    form, identity = lapack_form(A[None], True), np.eye(len(A))
    found = large_powers.LargePowers(form, identity, identity, coarse=bool(seed % 2))
    found.power(found.first_level)
    assert sum(power is large_powers._SKIPPED for power in found._ladder) > 12
    for level in rng.permutation(found.first_level + 4).tolist():
        true = expm(form.T[0] * found.tick * 2.0**level)
        error = (np.asarray(found.power(level))[0] - true) * (1 - identity)
        assert abs(error).max() <= 1e-12 * abs(true * (1 - identity)).max()


@pytest.mark.parametrize("kind", range(2))
def test_the_default_times_of_a_very_large_system(kind, kept, monkeypatch):
    monkeypatch.setattr(sampling, "VERY_COSTLY", 1e5)
    monkeypatch.setattr(large_norms, "LARGE", 0)
    A = flow(np.random.default_rng(kind), kind)
    hump = ol.hump(A, dt=0)
    times, norms = hump.curve()
    assert norms == pytest.approx([np.linalg.norm(expm(A * t), 2) for t in times], rel=1e-8)
    assert hump.step in times and times[1] <= hump.step / 8 and norms[-1] < 2e-3 * hump
    system = ct.ss(A, np.eye(len(A)), np.eye(len(A)), 0)
    rest = expm(A * ol.impulse_response(system).time[-1])
    P = solve_continuous_lyapunov(A, -np.eye(len(A)))
    assert 1e-60 < np.trace(rest @ P @ rest.T) / np.trace(P) < 1e-10


@pytest.mark.parametrize("seed", draws(1))
def test_a_corrected_form_keeps_its_triangle_for_short_times(seed, kept):
    """Each block turns and shrinks in skewed axes, so that its norm has a closed form."""
    rng, n = np.random.default_rng(seed), 256
    turns, skews = 1 + rng.permutation(n // 2) / 128, 2.0 ** rng.integers(2, size=n // 2)
    decays = np.r_[2.0**-4, np.full(n // 2 - 1, 2.0**-22)]
    skews[0] = 8
    blocks = [[[-d, w * k], [-w / k, -d]] for d, w, k in zip(decays, turns, skews, strict=True)]
    A = hadamard(n) @ block_diag(*blocks) @ hadamard(n).T / n  # without rounding
    assert stored_block(A, n, True).schur.error is not None

    def norm(t):
        cos, sin = np.cos(turns * t), abs(np.sin(turns * t))
        each = np.hypot(2 * cos, (skews + 1 / skews) * sin) + (skews - 1 / skews) * sin
        return max(each / 2 * np.exp(-decays * t))

    hump, times = ol.hump(A, dt=0), [0.3, 1.5, 40.25, 2.0**18, 2.0**22]
    assert hump.curve(times)[1] == pytest.approx(list(map(norm, times)), rel=1e-9)
    crest = minimize_scalar(lambda t: -norm(t), bounds=(0.5, 1.6), options={"xatol": 1e-9})
    assert hump == pytest.approx(-crest.fun, rel=1e-9)


@pytest.mark.parametrize("damping", [0.1, 0.2, 1e-3])
def test_a_very_costly_curve_is_a_line_unless_it_swings_too_often(damping):
    """A faint, fast pole must not turn a few slow swings into an envelope."""
    poles = Poles.of(np.array([[-damping + 1j, -damping + 40j]]), True)

    def curve(t):
        return (np.exp(-damping * t) * (2 + np.cos(t) + 1e-4 * np.cos(40 * t)))[None]

    times = sampling.times_up_to(20 / damping, 2.0**-6, 16, 2)
    found = traced(curve, Trace(times, curve(times)), poles, 2000, cost=1e9)
    np.testing.assert_array_equal(found.values, curve(found.times))
    assert (found.spans is None) == (damping > 0.01)
    if found.spans is None:
        fine = np.linspace(0, times[-1], 10_000)
        assert abs(np.interp(fine, found.times, found.values[0]) - curve(fine)).max() < 0.05
        assert len(found.times) < 150
