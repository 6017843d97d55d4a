"""Maps and searches under a minibatch, whose members share one basis."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from batches import METHODS, Enumerated, regression
from oracles import draws
from scipy.optimize import brentq, minimize_scalar

import optlti as ol
from optlti.design.family import Factory
from optlti.design.mixed import products, reduced, shared


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(shared, "NARROW", 0)


def awkward(seed, count, n):
    """Return data that are heavy-tailed, badly scaled, off centre or in two parts, and a ridge."""
    X, y = regression(seed, count, n)
    random, kind = np.random.default_rng(seed), seed % 4
    if kind == 0:
        X *= np.exp(random.standard_normal((count, 1)))
    elif kind == 1:
        X *= np.geomspace(0.02, 1, n)
    elif kind == 2:
        X += 4
    else:
        X *= np.arange(count)[:, None] % 7 // 6 == np.arange(n) % 2
    return X, y, 0.02 * (seed % 3 > 0 or kind == 3)


@pytest.mark.usefixtures("always")
@pytest.mark.parametrize("seed", draws(18))
def test_the_figures_are_those_of_kronecker_products(seed):
    X, y, ridge = awkward(seed, 28, 4)
    P = np.diag([1, 2, 0.5, 3]) + 0.2 if seed % 5 < 2 else None
    problem = ol.least_squares(X, y, ridge, preconditioner=P)
    output = ["iterate", "velocity"][seed // 9 % 2]
    factory = Factory(METHODS[seed % 9], problem, {"output": output}, batch_size=1)
    for share in (0.3, 0.01, 0.1, 2):
        system = factory(a=share / problem.L)
        expected = Enumerated(system.plant, X, y, ridge, 1, P=P)
        growth = np.log(expected.rate())  # of a nearly defective matrix, and so good to 1e-10
        assert factory.shared.growth(system) == pytest.approx(growth, rel=1e-7, abs=1e-10)
        assert factory.shared.moments(system).stable == (expected.rate() < 1)
        if expected.rate() < 1:
            J = expected.covariance().trace()
            assert factory.shared.variance(system) == pytest.approx(J, rel=1e-6)
    assert factory.shared.age


@pytest.mark.parametrize(("seed", "most"), [(0, 120), (1, 120), (2, 120), (3, 24)])
def test_a_map_agrees_with_the_analyses_up_to_its_edge(seed, most, monkeypatch):
    monkeypatch.setattr(reduced, "_MOST", most)
    X, y, ridge = awkward(seed, 300, 100)
    problem = ol.least_squares(X, y, ridge)
    grid = {"lr": np.geomspace(1e-4, 3, 8) / problem.L, "momentum": [0, 0.7, 0.99]}
    with ThreadPoolExecutor(2) as pool:
        found = ol.parameter_map(
            ol.sgd, problem, batch_size=8, output="objective", executor=pool, **grid
        )
    for momentum, values, edge in zip(found.beta, found.values, found.edge, strict=True):
        last, before, after = (
            ol.sgd(problem, lr, momentum, output="objective").with_minibatch(8)
            for lr in (found.alpha[found.alpha < edge][-1], edge * (1 - 1e-7), edge * (1 + 1e-7))
        )
        assert before.is_stable
        assert not after.is_stable
        assert values[np.isfinite(values)][-1] == pytest.approx(ol.variance(last), rel=1e-6)


@pytest.mark.parametrize("seed", draws(3))
def test_a_map_of_the_rate_agrees_with_the_analysis(seed):
    X, y, ridge = awkward(seed, 80, 20)
    problem = ol.least_squares(X, y, ridge)
    grid = {"lr": np.linspace(0.002, 1, 12) / problem.L, "momentum": [0, 0.9]}
    found = ol.parameter_map(ol.sgd, problem, "rate", batch_size=2, **grid)
    for momentum, rates in zip(found.beta, found.values, strict=True):
        gaps = [ol.rate(ol.sgd(problem, x, momentum).with_minibatch(2)).gap for x in found.alpha]
        np.testing.assert_allclose(1 - rates, gaps, 1e-7)


def test_a_rate_that_is_sought_from_far_above():
    """The search overshoots to where rounding hides the excess, which must not end it."""
    random = np.random.default_rng(1)
    X = random.normal(size=(150, 40)) * np.exp(random.normal(size=(150, 1)))
    problem = ol.least_squares(X * np.geomspace(0.05, 1, 40), random.normal(size=150))
    factory = Factory(ol.nesterov, problem, {"beta": 0.99}, batch_size=2)
    gap = ol.rate(factory(alpha=1e-5)).gap
    for place in np.linspace(4, 12, 9):
        (system := factory(alpha=1e-5)).wiring.moments.hint.places = (place,)
        assert -np.expm1(factory.shared.growth(system)) == pytest.approx(gap, rel=1e-7, abs=0)


def test_members_with_unlike_outputs_do_not_share_one():
    problem = ol.least_squares(*regression(0, 60, 20))

    def method(problem, alpha, beta):
        return ol.heavy_ball(problem, alpha=alpha, beta=beta).with_output(nodes=[int(10 * beta)])

    found = ol.parameter_map(method, problem, alpha=[1e-3], beta=[0.1, 0.5], batch_size=4)
    expected = [ol.variance(method(problem, 1e-3, beta).with_minibatch(4)) for beta in (0.1, 0.5)]
    assert found.values[:, 0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("distinct", [20, 200])
@pytest.mark.parametrize("width", [1, 0.3, 1e-3])
def test_tables_give_the_sums_that_the_entries_do(distinct, width):
    random = np.random.default_rng(0)
    lam = np.geomspace(0.01, 1, distinct).repeat(200 // distinct)
    K = np.outer(lam, lam) / ((lam - lam[:, None]) ** 2 / width**2 + lam + lam[:, None])
    held, V = products.Products(lam, 3), random.standard_normal((3, 200, 200))
    for one in (V := V + V.mT):
        held.append(one)
    expected = np.einsum("aij,ij,bij->ab", V, K, V)
    for _ in range(15):  # the tables grow while they miss
        found = held.under(lambda index: K[index][:, index], 1e-10)()
        np.testing.assert_allclose(found, expected, atol=1e-9 * expected.max())


def test_the_quietest_tuning_is_that_of_a_search_along_the_limit():
    """With little noise the limit lies just beside the slowest pole of the mean."""
    X, y = regression(3, 90, 18)
    problem = ol.least_squares(X, y, 0.01)
    limit = 1 - 0.003 * problem.m / problem.L

    def along(place):
        def member(step):
            return ol.sgd(problem, step * (1 - np.tanh(place)), np.tanh(place)).with_minibatch(16)

        steps = np.array([0.2, 1.1]) * (1 - limit) / problem.m
        return ol.variance(member(brentq(lambda x: ol.rate(member(x)) - limit, *steps, xtol=1e-12)))

    best = ol.tune(ol.sgd, problem, rate=limit, batch_size=16)
    slowest = np.arctanh(limit**2)
    least = minimize_scalar(along, bounds=(0, slowest - 0.01), options={"xatol": 0.02}).fun
    assert ol.rate(best) <= limit
    assert ol.variance(best) <= least * (1 + 1e-6)


@pytest.mark.parametrize(("seed", "method"), [(0, ol.heavy_ball), (1, ol.nesterov), (5, ol.sgd)])
def test_a_slow_limit_is_met_near_critical_damping(seed, method):
    """The step there is far below any that a rate of this size needs without momentum."""
    problem, limit = ol.least_squares(*regression(seed, 40, 3)), 1 - 1e-4
    step, beta = 1.25 * (1 - limit) ** 2 / problem.m, 1 - 2.2 * (1 - limit)
    rival = ol.heavy_ball(problem, alpha=step, beta=beta).with_minibatch(2)
    best = ol.tune(method, problem, rate=limit, batch_size=2)
    assert ol.rate(rival) <= limit
    assert ol.variance(best) <= ol.variance(rival)
