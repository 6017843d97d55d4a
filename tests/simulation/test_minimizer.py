"""A minimizer is refused if it is wrong, and not if a solver found it."""

import control as ct
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import optlti as ol

Q, BEST = np.diag([1.0, 30, 1e4]), np.array([3.0, -1, 2])
DATA = np.random.default_rng(0).normal(size=(200, 3)) * [1, 0.2, 0.05]
SIGNED = DATA * np.sign(DATA @ BEST)[:, None]


@pytest.mark.parametrize("units", [1e-30, 1, 1e30])
@pytest.mark.parametrize("length", [1e-30, 1, 1e30])
@pytest.mark.parametrize("direction", range(3))
def test_a_wrong_minimizer_is_refused_in_any_units(units, length, direction):
    system, best = ol.nesterov(Q * units), BEST * length
    own = {"gradient": lambda x: units * Q @ (x - best), "start": 0 * best, "sigma": 0}
    ol.simulate(system, 3, minimizer=best * (1 + 1e-9), **own)
    with pytest.raises(ValueError, match="does not come to rest"):
        ol.simulate(system, 3, minimizer=best + 0.1 * length * np.eye(3)[direction], **own)


@pytest.mark.parametrize("run", [{}, {"sigma": 0}, {"sigma": 0, "start": 100}])
@pytest.mark.parametrize("gradient", [lambda x: x - 1, lambda x: np.tanh(x - 1)])
def test_the_origin_is_no_minimizer_of_a_moved_function(gradient, run):
    with pytest.raises(ValueError, match="at `minimizer`"):
        ol.simulate(ol.scheduled([[1]], 0.1), 3, gradient=gradient, minimizer=0, **run)


@pytest.mark.parametrize("solver", ["BFGS", "L-BFGS-B", "CG", "Nelder-Mead", "Powell", "SLSQP"])
@pytest.mark.parametrize(
    ("f", "gradient", "L"),
    [
        (lambda x: x @ Q @ x / 2, Q.dot, 1e4),
        (lambda x: (x - BEST) @ Q @ (x - BEST) / 2, lambda x: Q @ (x - BEST), 1e4),
        (lambda x: ((x - BEST) ** 4).sum(), lambda x: 4 * (x - BEST) ** 3, 50),
        (
            lambda x: np.logaddexp(0, -SIGNED @ x).mean() + 1e-4 * x @ x / 2,
            lambda x: 1e-4 * x - SIGNED.T @ expit(-SIGNED @ x) / 200,
            0.25,
        ),
    ],
)
def test_what_scipy_finds_passes(solver, f, gradient, L):
    own = {"gradient": gradient, "minimizer": minimize(f, np.ones(3), method=solver).x}
    for run in ({"trials": 2}, {"sigma": 0}, {"sigma": 0, "start": np.ones(3)}):
        ol.simulate(ol.gradient_descent(ol.interval(1e-4, L)), 2, **own, **run)


def test_a_random_gradient_is_judged_by_its_mean():
    random, system = np.random.default_rng(0), ol.gradient_descent([[1]], alpha=0.1)
    for _ in range(50):
        ol.simulate(system, 1, gradient=lambda x: x - random.choice([0, 2]), minimizer=1, sigma=0)
    with pytest.raises(ValueError, match="at `minimizer`"):
        ol.simulate(system, 1, gradient=lambda x: x - random.normal(1, 0.1), minimizer=0, sigma=0)


def test_weight_decay_counts_in_the_gradient():
    system, own = ol.sgd([[1]], 0.1, 0.5, weight_decay=1), {"gradient": lambda x: x - 6, "sigma": 0}
    doubled = system.with_filter(ct.tf([1, 0], [1, -0.5], True))
    for method, best in ((system, 3), (doubled, 4)):
        assert ol.simulate(method, 300, start=0, minimizer=best, **own).distance[-1] < 1e-9
        with pytest.raises(ValueError, match="plus the weight decay"):
            ol.simulate(method, 3, minimizer=6, **own)


def test_a_gradient_that_comes_with_its_value_is_named():
    with pytest.raises(TypeError, match="return only the gradient"):
        ol.simulate(ol.heavy_ball(np.eye(2)), 5, gradient=lambda x: (x @ x, x), minimizer=[0, 0])
