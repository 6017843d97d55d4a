"""Minibatch noise, against the second-moment operator of every possible batch."""

import copy
import pickle

import control as ct
import numpy as np
import pytest
from batches import AVERAGE, METHODS, Enumerated, regression, standardized
from oracles import draws
from scipy import sparse

import optlti as ol
from optlti.problems import samples


@pytest.mark.parametrize(
    ("alpha", "beta", "gamma", "batch", "variance", "objective", "rate"),
    [
        (0.02, 0.9, 0, (4,), 0.1490439457, 0.07773789069, 0.9961588406),
        (0.02, 0.9, 0.9, (4,), 0.1190225312, 0.05420866077, 0.9961724685),
        (0.1, 0, 0, (1,), 0.6163587250, 0.3459273711, 0.9981491969),
        (0.2, 0.9, 0, (128, True), 0.02719347265, 0.01496717122, 0.9522857577),
        (0.05, 0.9, 0, (2,), np.inf, np.inf, 1.020810519),
    ],
)
def test_diabetes(alpha, beta, gamma, batch, variance, objective, rate):
    problem = ol.least_squares(*standardized("diabetes"), ridge=0.01)
    plain, valued = (
        ol.momentum(problem, alpha, beta, gamma, output=output).with_minibatch(*batch)
        for output in ("iterate", "objective")
    )
    found = ol.variance(plain), ol.variance(valued), ol.rate(plain)
    assert found == pytest.approx((variance, objective, rate), rel=5e-10)
    assert plain.mean.is_stable


@pytest.mark.parametrize("seed", draws(54))
def test_against_every_batch(seed):
    random, (X, y) = np.random.default_rng(seed), regression(seed)
    ridge, size, distinct = random.choice([0, 0.3]), random.integers(1, 4), random.random() < 0.5
    kind, P, units = random.integers(4), None, np.ones(3)
    if kind == 1:
        root = np.eye(3) + random.standard_normal((3, 3)) / 3
        P = root @ root.T
    elif kind == 2:  # badly scaled, which the oracle is spared
        units, ridge, P = 10.0 ** random.uniform(-4, 4, 3), 0, np.diag(1 / (X**2).mean(axis=0))
    elif kind == 3:  # one feature a sample, so that the moments fall apart
        X = X * np.tile(np.eye(3), (2, 1))
    data = sparse.coo_matrix(X * units) if seed % 4 == 0 else X * units
    problem = ol.least_squares(data, y, ridge, preconditioner="jacobi" if kind == 2 else P)
    output = random.choice(["iterate", "objective", "velocity", "query"])
    step = 10 ** random.uniform(-1.3, 0.3) / problem.L
    method = METHODS[seed % len(METHODS)](problem, step, output=output)
    exact = Enumerated(method.plant, X, y, ridge, size, distinct, P)
    system, C = method.with_minibatch(size, distinct), np.diag(1 / units)
    if output == "objective":
        C = problem.hessian_root() @ C
        np.testing.assert_allclose(C.T @ C, exact.hessian / 2, atol=1e-9)
    if random.random() < 0.3:
        mix = random.standard_normal((2, 3))
        system, C = system.with_output(mix), mix @ C

    assert ol.rate(system) == pytest.approx(exact.rate(), rel=1e-10)
    early = C @ exact.transient(12) @ C.T
    growth = ol.variance_response(system, 12).outputs
    np.testing.assert_allclose(growth, np.trace(early, axis1=1, axis2=2), rtol=1e-9)
    np.testing.assert_allclose(ol.covariance(system, step=12), early[-1], 0, 1e-9 * growth[-1])
    assert system.is_stable == (exact.rate() < 1)
    if not system.is_stable:
        assert ol.variance(system) == ol.hinf_norm(system) == ol.hump(system) == np.inf
        return
    Y = C @ exact.covariance() @ C.T
    J = np.trace(Y)
    np.testing.assert_allclose(ol.covariance(system), Y, 0, 1e-8 * J)
    totals = ol.variance(system), ol.variance(system.realize()), ol.variance_by_source(system).sum()
    assert totals == pytest.approx([J] * 3, rel=1e-8)


@pytest.fixture
def problem():
    return ol.least_squares(*regression(0, 30), ridge=0.1)


def test_the_other_figures_are_those_of_the_mean(problem):
    mean = ol.sgd(problem, 0.05, 0.8)
    system = mean.with_minibatch(4)
    for figure in (ol.poles, ol.hump, ol.settling_time, lambda s: ol.margins(s).disk):
        np.testing.assert_array_equal(figure(system), figure(mean))
    assert ol.hinf_norm(system) == pytest.approx(ct.linfnorm(system.realize())[0], rel=1e-7)
    assert ol.rate(system) > ol.rate(mean)
    assert ol.variance_response(system, [1e9]).outputs == pytest.approx(ol.variance(system))
    assert ol.variance_response(system).outputs[-1] == pytest.approx(ol.variance(system), rel=1e-3)
    assert "minibatch of 4" in repr(system) and "minibatch of 4" in str(ol.compare([system]))


def test_unstable_in_mean_square_alone(problem):
    system = ol.sgd(problem, 0.3, 0.9).with_minibatch(1)
    assert system.mean.is_stable and ol.rate(system) > 1 and not ol.margins(system).stable
    assert ol.variance(system) == ol.settling_time(system) == ol.h2_norm(system) == np.inf
    figures = ol.poles, ol.impulse_response, ol.variance_by_eigenvalue, ol.envelope, ol.gain_plot
    for figure in (lambda s: s.A, ct.poles, ol.covariance, ol.variance_by_source, *figures):
        with pytest.raises(ValueError, match=r"unstable|own rate"):
            figure(system)
    assert np.all(np.diff(ol.variance_response(system, [0, 50, 100]).outputs) > 0)


@pytest.mark.parametrize(("seed", "n"), [(3, 1), (6, 1), (40, 1), (49, 3)])
def test_a_mean_on_the_boundary_but_for_rounding(seed, n):
    problem = ol.least_squares(*regression(seed, 6, n))
    system = ol.sgd(problem, 1 / problem.L).with_delay(1).with_minibatch(2)
    assert ol.rate(system) > 1 and ol.variance(system) == np.inf


def test_one_feature_has_a_closed_form_up_to_the_edge():
    x, y = np.array([1.0, 2, -1, 3]), np.array([1.0, 0, 2, 1])
    problem, h, fourth = ol.least_squares(x, y), np.mean(x**2), np.mean(x**4)
    noise = np.mean((x * (x * (x @ y) / (x @ x) - y)) ** 2)
    for share in (1e-12, h / fourth / 2 * h, 1 - 1e-7, 1 + 1e-7, 1e6):
        alpha = share * 2 * h / fourth
        system, gap = ol.sgd(problem, alpha).with_minibatch(1), 2 * alpha * h * (1 - share)
        assert ol.rate(system).growth == pytest.approx(np.log1p(-gap) / 2, rel=1e-7, abs=0)
        J = alpha**2 * noise / gap if gap > 0 else np.inf
        assert ol.variance(system) == pytest.approx(J, rel=1e-7, abs=0)


def test_data_that_fit_exactly_have_no_variance_but_an_edge():
    X = regression(1)[0]
    y = X @ [0.1, -0.7, 3]
    problem = ol.least_squares(X, y)
    slow, fast = (ol.sgd(problem, share / problem.L) for share in (0.3, 1.9))
    assert ol.variance(slow.with_minibatch(1)) == 0 == ol.hinf_norm(slow.with_minibatch(1))
    assert ol.variance(fast.with_minibatch(1)) == np.inf
    exact = Enumerated(slow.plant, X, y, 0, 1)
    assert ol.rate(slow.with_minibatch(1)) == pytest.approx(exact.rate(), rel=1e-12)


@pytest.mark.parametrize("seed", draws(6))
def test_a_momentum_of_one_diverges_at_the_rate_of_its_noise(seed):
    X, y = regression(seed)
    method = ol.heavy_ball(ol.least_squares(X, y), alpha=1e-4, beta=1)
    expected = np.log(Enumerated(method.plant, X, y, 0, 1).rate())
    assert ol.rate(method.with_minibatch(1)).growth == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("seed", draws(12))
def test_the_rate_where_features_barely_meet(seed):
    """Which feature has the largest radius changes in the course of the search."""
    random, (X, y) = np.random.default_rng(seed), regression(seed, 12, 4)
    X = X * (np.tile(np.eye(4), (3, 1)) + [0, 1e-7, 1e-2][seed % 3]) * [0.3, 1, 1.5, 2]
    problem = ol.least_squares(X, y)
    method = ol.sgd(problem, random.uniform(0.05, 0.5) / problem.L, 0.3)
    expected = Enumerated(method.plant, X, y, 0, 1).rate()
    assert ol.rate(method.with_minibatch(1)) == pytest.approx(expected, rel=1e-11)


def test_all_the_samples_make_no_noise(problem):
    method = ol.heavy_ball(problem)
    system = method.with_minibatch(30, distinct=True)
    assert ol.variance(system) == 0 and ol.rate(system) == ol.rate(method)


@pytest.mark.parametrize("P", [None, [1.0, 0.2, 3]])
@pytest.mark.parametrize("output", ["iterate", "objective", "velocity"])
def test_weight_decay_is_ridge(P, output):
    X, y = regression(2)

    def method(problem, decay):
        return ol.sgd(problem, 0.02, 0.5, weight_decay=decay, output=output).with_delay(1)

    plain, ridged = (ol.least_squares(X, y, ridge, preconditioner=P) for ridge in (0.1, 0.5))
    expected, direct = method(ridged, 0).with_minibatch(2), method(plain, 0.4)
    moved = method(ol.interval(1, 2), 0.4).on(plain)
    again = pickle.loads(pickle.dumps(direct.on(direct.problem)))
    for system in (s.with_minibatch(2) for s in (direct, moved, again)):
        np.testing.assert_allclose(system.problem.minimizer, ridged.minimizer)
        for figure in (ol.variance, ol.rate):
            assert figure(system) == pytest.approx(figure(expected), rel=1e-12)
    back = direct.on(ol.interval(1, 2))
    assert ol.variance(back) == ol.variance(method(ol.interval(1, 2), 0.4))


def test_the_order_of_the_calls_does_not_matter(problem):
    def varied(system):
        return system.with_delay(1).with_output_filter(AVERAGE).with_output(nodes=[0, 2])

    method, other = ol.sgd(problem, 0.05, 0.5), ol.least_squares(*regression(5, 9))
    expected = varied(method.on(other)).with_minibatch(3)
    system = varied(method.with_minibatch(7).with_minibatch(3)).on(other)
    for twin in (system, copy.deepcopy(system), pickle.loads(pickle.dumps(system))):
        assert ol.variance(twin) == ol.variance(expected)
    assert "batch 7" not in system.name


def test_wide_and_sparse_products_agree_with_plain_ones(monkeypatch):
    X, y = regression(3, 200, 8)
    X[abs(X) < 0.7] = 0

    def figures(data):
        system = ol.sgd(ol.least_squares(data, y, 0.01), 0.03, 0.8).with_minibatch(2)
        predicted = ol.simulate(system, 5, start=np.ones(8), trials=2).prediction[-1]
        return ol.variance(system), ol.rate(system), predicted

    expected = figures(X)
    monkeypatch.setattr(samples, "NARROW", 0)
    assert figures(X) == pytest.approx(expected, rel=1e-11)
    monkeypatch.setattr(samples, "_WIDE", 1)
    monkeypatch.setattr(samples, "_RUN", 64)
    monkeypatch.setattr(samples, "_FACTORED", 1)
    for data in (X, sparse.csr_array(X)):
        assert figures(data) == pytest.approx(expected, rel=1e-11)


def test_refusals(problem):
    method = ol.sgd(problem, 0.05)
    batched, agents = method.with_minibatch(2), ol.multi_agent(ct.tf(0.1, [1, -1], True), problem)
    cases = {
        "larger than the data, which has 30": lambda: method.with_minibatch(31),
        "larger than the data, which has 6": lambda: method.with_minibatch(9).on(
            ol.least_squares(*regression(0))
        ),
        "whole number": lambda: method.with_minibatch(0.5),
        "A flow": lambda: ol.gradient_flow(problem).with_minibatch(2),
        "An agent": lambda: agents.with_minibatch(2),
        "has no samples": lambda: batched.on(problem.matrix()),
        "only noise": lambda: batched.with_noise(nodes=[0]),
        "only noise,": lambda: method.with_noise(covariance=2).with_minibatch(2),
        "with_noise_filter": lambda: batched.with_noise_filter(AVERAGE),
        "step by step": lambda: (
            ol.scheduled(problem, 0.01).with_minibatch(1).variance_response(10**7)
        ),
    }
    for words, call in cases.items():
        with pytest.raises(ValueError, match=words):
            call()
