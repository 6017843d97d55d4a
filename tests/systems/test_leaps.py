"""The moments of a minibatch at far steps, against every step and against powers of E[A ⊗ A]."""

import numpy as np
import pytest
from batches import METHODS, Enumerated, regression
from flint import fmpz_mat
from oracles import draws

import optlti as ol
from optlti.numerics.expansion import Expansion
from optlti.problems import samples
from optlti.systems import course, minibatch

HEAVY = [
    lambda p, a, **k: ol.sgd(p, a / 10, 0.9, **k),
    lambda p, a, **k: ol.sgd(p, a / 100, 0.99, **k),
    lambda p, a, **k: ol.nesterov(p, alpha=a / 10, beta=0.95, **k),
]


@pytest.fixture
def leaping(monkeypatch):
    """Take leaps wherever they can be taken, and refuse more than a few single steps."""
    monkeypatch.setattr(course, "_STEPS", 0.01)
    monkeypatch.setattr(minibatch.Sampling, "most_steps", lambda *_: 40)


def at_far_steps(exact, steps):
    """Return the output's moments from the powers of the operator, with 200 binary places."""

    def times(first, second):
        return np.array((fmpz_mat(first.tolist()) * fmpz_mat(second.tolist())).tolist()) >> 200

    A = np.vectorize(lambda x: int(x * 2.0**100), [object])(exact.steps)
    operator = sum(np.kron(one, one) for one in A) // len(A)
    M = np.zeros((len(operator), len(steps)), object)
    M[-1] = 1 << 200
    for level in range(max(steps).bit_length()):
        if (due := np.array(steps) >> level & 1 == 1).any():
            M[:, due] = times(operator, M[:, due])
        operator = times(operator, operator)
    return np.array([exact.seen(one.reshape(A[0].shape)) for one in M.T.astype(float) / 2.0**200])


@pytest.mark.parametrize("seed", draws(24))
def test_against_powers_of_every_batch(seed, leaping):
    random, (X, y) = np.random.default_rng(seed), regression(seed, 5, 2)
    X = X * [1, 10 ** random.uniform(0, 1.5)]
    ridge, size, P = random.choice([0, 0.3]), random.integers(1, 3), None
    if seed % 5 == 0:
        P = np.array([[1, 0.2], [0.2, 0.1]])
    problem = ol.least_squares(X, y, ridge, preconditioner=P)
    output = random.choice(["iterate", "velocity", "query"])
    step = 10 ** random.uniform(-1.5, 0.3) / problem.L
    method = (METHODS + HEAVY)[seed % 12](problem, step, output=output)
    system, exact = method.with_minibatch(size), Enumerated(method.plant, X, y, ridge, size, P=P)
    last = int(np.clip(random.choice([3, 50]) / abs(np.log(exact.rate())), 60, 1e5))
    steps = [0, 1, 2, 3, *np.geomspace(5, last, 20).astype(int).tolist()]
    Y = at_far_steps(exact, steps)
    J = np.trace(Y, axis1=1, axis2=2)
    np.testing.assert_allclose(ol.variance_response(system, steps).outputs, J, rtol=1e-9)
    np.testing.assert_allclose(ol.covariance(system, step=steps[-2]), Y[-2], 0, 1e-9 * J[-2])


@pytest.mark.parametrize("seed", draws(24))
def test_a_run_from_a_start_against_every_batch(seed, monkeypatch):
    monkeypatch.setattr(course, "_STEPS", 0.01)
    monkeypatch.setattr(samples, "NARROW", 16 * (seed % 5 < 3))
    monkeypatch.setattr(samples, "_WIDE", 1)
    random, (X, y) = np.random.default_rng(seed), regression(seed)
    y = X @ [1, -2, 0.5] if seed % 3 == 0 else y
    problem, start = ol.least_squares(X, y), 30 * random.standard_normal(3)
    if seed % 3 == 1:  # from far below the steady state to far above it
        start = problem.minimizer + start * 10 ** random.uniform(-4, -1)
    beta, share = [0, 0.5, 0.9, 0.99][seed % 4], 10 ** random.uniform(-1.5, 0.3)
    method = ol.nesterov(problem, alpha=share * (1 - beta) / problem.L, beta=beta)
    exact = Enumerated(method.plant, X, y, 0, 2, True)
    state = np.tile(start - exact.minimizer, method.plant.nstates)
    expected = np.trace(exact.transient(300, state), axis1=1, axis2=2)
    run = ol.simulate(method.with_minibatch(2, True), 300, start=start, trials=1)
    if seed % 4 == 2:
        line = run.plot().lines[0, 0][-1]
        np.testing.assert_allclose(line.get_ydata(), expected[line.get_xdata().astype(int)], 1e-3)
    np.testing.assert_allclose(run.prediction, expected, 1e-9, 1e-22 * expected[0])


@pytest.mark.parametrize("seed", draws(6))
def test_a_nearly_exact_fit_from_a_start_takes_no_single_steps(seed, monkeypatch):
    """Each sample comes twice, with opposite residuals, so no rounding hides in the data."""
    monkeypatch.setattr(course, "_STEPS", 0.01)
    monkeypatch.setattr(samples, "NARROW", 16 * (seed % 2))
    random = np.random.default_rng(seed)
    X = np.tile(np.r_[np.eye(3), random.integers(-2, 3, (3, 3))], (2, 1))
    misfit = np.kron([1, -1], random.integers(1, 9, 6)) * 2.0 ** -random.integers(20, 42)
    problem, start = ol.least_squares(X, X @ [1, -2, 4] + misfit), random.standard_normal(3)
    beta = [0, 0.5, 0.9][seed % 3]
    method = ol.heavy_ball(problem, alpha=(1 - beta) / problem.L / 2, beta=beta)
    exact = Enumerated(method.plant, X, misfit, 0, 2, True)
    state = np.tile(start - [1, -2, 4], method.plant.nstates)
    expected = np.trace(exact.transient(1500, state), axis1=1, axis2=2)
    monkeypatch.setattr(minibatch.Sampling, "most_steps", lambda *_: 10)
    run = ol.simulate(method.with_minibatch(2, True), 1500, start=start, trials=1)
    np.testing.assert_allclose(run.prediction, expected, 1e-9)


@pytest.mark.parametrize(
    ("lr", "momentum", "options"),
    [(0.5, 0, {}), (0.1, 0.9, {"ridge": 0.1, "preconditioner": "jacobi"}), (2, 0.3, {})],
)
def test_many_features_against_single_steps(lr, momentum, options, monkeypatch):
    """These take several strips of pairs, and some passes in single precision."""
    monkeypatch.setattr(samples, "_WIDE", 20)
    monkeypatch.setattr(samples, "_PANEL", 16)
    monkeypatch.setattr("optlti.numerics.stein._STRIP", 300)
    X, y = regression(0, 120, 40)
    problem = ol.least_squares(X * np.geomspace(1e-2, 1e2, 40), y, **options)
    system = ol.sgd(problem, lr / problem.L / 4, momentum).with_minibatch(2)
    monkeypatch.setattr(course, "_FEW", 10**6)
    curve, Y = ol.variance_response(system, 600).outputs, ol.covariance(system, step=600)
    monkeypatch.setattr(course, "_FEW", 50)
    monkeypatch.setattr(minibatch.Sampling, "most_steps", lambda *_: 10)
    np.testing.assert_allclose(ol.variance_response(system, 600).outputs, curve, rtol=1e-9)
    sizes = np.sqrt(Y.diagonal())
    found = ol.covariance(system, step=600)
    np.testing.assert_allclose(found / sizes / sizes[:, None], Y / sizes / sizes[:, None], 0, 1e-9)


@pytest.mark.parametrize("seed", draws(14))
def test_awkward_data_in_single_precision_against_every_batch(seed, monkeypatch):
    """They take the solver for many features, which iterates over the samples."""
    for module, name, value in (
        (samples, "NARROW", 0),
        (samples, "_WIDE", 1),
        (course, "_STEPS", 0.01),
    ):
        monkeypatch.setattr(module, name, value)
    random, kind = np.random.default_rng(seed), seed % 7
    X, y = regression(seed, 3 if kind == 0 else 12, 4)
    X = X * [
        1,
        np.geomspace(0.01, 1, 4),
        np.exp(random.standard_normal((len(X), 1))),
        abs(X) > 0.8,
        np.c_[5 / X[:, 0], np.ones((len(X), 3))],  # an intercept
        1,
        1,
    ][kind]  # fmt: skip
    ridge, P = 0.2 * (kind in (0, 3, 5)), np.diag([1, 2, 0.5, 3]) + 0.2 if kind > 4 else None
    problem = ol.least_squares(X, y, ridge, preconditioner=P)
    method = METHODS[seed % 9](problem, 10 ** random.uniform(-1.5, 0) / problem.L)
    system, exact = method.with_minibatch(1), Enumerated(method.plant, X, y, ridge, 1, P=P)
    expected = np.trace(exact.transient(200), axis1=1, axis2=2)
    np.testing.assert_allclose(ol.variance_response(system, 200).outputs, expected, rtol=1e-9)
    if exact.rate() < 1 - 1e-4:  # past which the oracle loses digits
        assert ol.variance(system) == pytest.approx(exact.covariance().trace(), rel=1e-9)


@pytest.mark.parametrize("share", [1e-30, 1e-9, 1 - 1e-6, 1 + 1e-6])
def test_one_feature_has_a_closed_form_at_any_step(share):
    x, y = np.array([1.0, 2, -1, 3]), np.array([1.0, 0, 2, 1])
    h, fourth = np.mean(x**2), np.mean(x**4)
    noise, alpha = np.mean((x * (x * (x @ y) / (x @ x) - y)) ** 2), share * 2 * h / fourth
    system, gap = (
        ol.sgd(ol.least_squares(x, y), alpha).with_minibatch(1),
        2 * alpha * h * (1 - share),
    )
    found = ol.variance_response(system)
    expected = -(alpha**2) * noise / gap * np.expm1(found.time * np.log1p(-gap))
    np.testing.assert_allclose(found.outputs, expected, rtol=5e-9)


def test_a_lone_fast_pole_gets_its_shifts(monkeypatch):
    """At a tiny step all the modes share it, and it is one among over a hundred slow ones."""
    taken, add = [], Expansion.add
    monkeypatch.setattr(Expansion, "add", lambda *both: taken.append(add(*both)))
    random = np.random.default_rng(0)
    X = np.linalg.qr(random.standard_normal((150, 120)))[0] * np.geomspace(1, 12, 120)
    for keep in (119, 120):
        problem = ol.least_squares(X[:, :keep], random.standard_normal(150))
        ol.variance_response(ol.sgd(problem, 1e-3, 0.5).with_minibatch(16))
    assert len(taken) < 120


def test_a_diverging_curve_overflows_to_infinity():
    system = ol.sgd(ol.least_squares(*regression(0, 30)), 0.3, 0.9).with_minibatch(1)
    early, late, never = ol.variance_response(system, [500, 501, 1e9]).outputs
    assert late / early == pytest.approx(ol.rate(system) ** 2) and never == np.inf


def test_an_unstable_mode_that_no_noise_reaches_stays_at_rest():
    """Any error of an expansion would grow in it, so the curve is found by single steps."""
    X, y = np.array([[1.0, 0], [1, 0], [0, 3], [0, 0]]), np.array([1.0, -1, 0, 0])
    method = ol.sgd(ol.least_squares(X, y), 0.25)
    expected = np.trace(Enumerated(method.plant, X, y, 0, 1).transient(400), axis1=1, axis2=2)
    system = method.with_minibatch(1)
    assert not system.is_stable and expected[-1] < 1
    np.testing.assert_allclose(ol.variance_response(system, 400).outputs, expected, rtol=1e-9)


@pytest.mark.parametrize("x", [[1.0, 1, 1], [1.0, -1, 1], [2.0, -2, 2]])
@pytest.mark.parametrize("share", [0.5, 1 - 1e-6, 1])
def test_samples_of_one_curvature_with_a_step_that_is_nearly_exact(x, share):
    """The batch's error is then the same at any point, as in the estimate of a mean."""
    x, y = np.array(x), np.array([1.0, 0, 5])
    h, best, left = x[0] ** 2, x @ y / (x @ x), (1 - share) ** (2 * np.arange(401))
    system = ol.sgd(ol.least_squares(x, y), share / h).with_minibatch(1)
    noise = np.mean((x * (x * best - y)) ** 2) * (share / h) ** 2
    expected = (100 - best) ** 2 * left + noise * (1 - left) / (1 - left[1])
    run = ol.simulate(system, 400, start=[100], trials=1)
    np.testing.assert_allclose(run.prediction, expected, 1e-9)


@pytest.mark.parametrize("step", [1, 1.5])
def test_samples_of_very_unlike_sizes(step):
    """The noise is then largest in the modes that matter least. The longer step diverges."""
    random = np.random.default_rng(5)
    X = random.normal(size=(26, 24)) * np.exp(1.5 * random.normal(size=(26, 1)))
    y = random.normal(size=26)
    method = ol.nesterov(ol.least_squares(X, y), alpha=step / (X**2).sum(1).max(), beta=0.5)
    exact = Enumerated(method.plant, X, y, 0, 1)
    A = np.array(exact.steps)
    M = np.zeros(A[0].shape)
    M[-1, -1] = 1
    for _ in range(600):
        M = (A @ M @ A.mT).mean(axis=0)
    found = ol.variance_response(method.with_minibatch(1), 600).outputs.ravel()[-1]
    assert found == pytest.approx(np.trace(exact.seen(M)), rel=1e-9, abs=0)
