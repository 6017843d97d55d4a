from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pytest
from scipy import sparse

import optlti as ol
from optlti.design.classical import Classical
from optlti.design.family import Factory

NET = ol.torus(16, dim=2)


@pytest.mark.parametrize(
    ("method", "noise", "expected"),
    [
        (ol.heavy_ball, "iterate", 538.4073),
        (ol.nesterov, "iterate", 897.0612),
        (ol.heavy_ball, "gradient", 22.54372),
        (ol.nesterov, "gradient", 16.39078),
    ],
)
def test_reference_optima(method, noise, expected):
    system = ol.tune(method, NET, rate=0.9, noise=noise)
    assert ol.variance(system) == pytest.approx(expected, rel=2e-7) and ol.rate(system) <= 0.9
    assert system.parameters == ol.tune(method, NET, rate=0.9, noise=noise).parameters


def best_on_a_grid(values, slope, limit, noise):
    """Return the least closed-form variance over a dense grid of tunings within the rate limit."""
    beta = 1 - np.geomspace(2 * (1 - limit), 1.9, 500)[:, None]
    top = 2 * (1 + beta) / (1 + 2 * slope * np.maximum(beta, -0.3)) / values.max()
    alpha = top / (1 + np.exp(np.linspace(-22, 22, 500)))
    total, allowed = 0, True
    for step in np.multiply.outer(values, alpha):
        b, lean = beta - step * slope * beta, limit - slope * beta * (1 - limit)
        allowed &= (1 - limit) * (limit - beta) <= step * lean
        allowed &= (1 + limit) * (limit + beta) >= step * (limit + slope * beta * (limit + 1))
        allowed &= 1 - beta + step * slope * beta >= (1 - limit) * (1 + limit)
        with np.errstate(divide="ignore"):
            total += (1 + b) / ((1 - b) * step * (2 + 2 * beta - step * (1 + 2 * slope * beta)))
    return (total * (alpha**2 if noise == "gradient" else 1))[allowed].min(initial=np.inf)


@pytest.mark.parametrize("seed", [*range(40), 65, 233, 241])
def test_no_point_of_a_dense_grid_is_better(seed):
    rng = np.random.default_rng(seed)
    kappa, slope, noise = 2 * 5e7 ** rng.random(), seed % 2, ("iterate", "gradient")[seed // 2 % 2]
    values = np.r_[1, kappa, kappa ** rng.random(3), rng.uniform(1, kappa, 3)]
    method, problem = (ol.heavy_ball, ol.nesterov)[slope], ol.spectrum(values)
    limit = 1 - ol.rate(method(problem)).gap / rng.uniform(1.1, 2) / kappa ** rng.uniform(0, 0.6)
    system = ol.tune(method, problem, rate=limit, noise=noise)
    assert ol.rate(system) <= limit
    assert ol.variance(system) <= best_on_a_grid(values, slope, limit, noise) * (1 + 1e-7) < np.inf


@pytest.mark.parametrize("noise", ["iterate", "gradient"])
@pytest.mark.parametrize("output", ["iterate", "previous", "query", "objective"])
def test_the_search_sees_the_variance_of_the_system(noise, output):
    factory = Factory(ol.momentum, NET, {"noise": noise, "output": output})
    space, x = Classical(factory, None, True, True), [0.3, -1, 0.4]
    expected = ol.variance_by_eigenvalue(space.build(x)).variances
    np.testing.assert_allclose(space.variances(x, NET.spectrum.modes()), expected, rtol=1e-13)


def test_a_wider_family_does_no_worse():
    best = [
        ol.variance(ol.tune(f, NET, rate=0.97))
        for f in (ol.momentum, ol.heavy_ball, ol.gradient_descent)
    ]
    assert best[0] <= best[1] * (1 + 1e-9) and best[1] <= best[2] * (1 + 1e-9)


def test_an_interval_is_tuned_for_its_worst_mode():
    # With β = cρ² and α = (1 + ρ)(1 + cρ)/L, both ends have the rate ρ and this variance.
    rho, kappa = 0.9, 100
    c = (kappa - 19) / (rho * (kappa + 19))
    known = (kappa + 1) / (2 * (1 + rho) * (1 + c * rho) * (1 - c * rho**2))
    assert ol.variance(ol.tune(ol.heavy_ball, ol.interval(1, kappa), rate=rho)) == pytest.approx(
        known
    )


def test_objective_and_limit_can_change_places():
    assert ol.rate(ol.tune(ol.heavy_ball, NET, "rate", variance=538.40733)) == pytest.approx(
        0.9, abs=1e-5
    )
    assert ol.tune(ol.nesterov, NET, "rate").parameters == ol.nesterov(NET).parameters


@pytest.mark.parametrize(("quantity", "analysis"), [("hinf", ol.hinf_norm), ("hump", ol.hump)])
def test_worst_cases_as_objectives(quantity, analysis):
    problem = ol.spectrum([1, 4, 20])
    system = ol.tune(ol.heavy_ball, problem, quantity, rate=0.8)
    grid = {"alpha": np.linspace(0.02, 0.17, 16), "beta": np.linspace(0.1, 0.64, 16)}
    found = ol.parameter_map(ol.heavy_ball, problem, quantity, **grid)
    assert ol.rate(system) <= 0.8
    assert 0.8 * found.values[found.rates <= 0.8].min() < analysis(system)
    assert analysis(system) <= found.values[found.rates <= 0.8].min()


def test_a_settling_limit():
    system = ol.tune(ol.gradient_descent, NET, settling=150, noise="gradient")
    assert ol.settling_time(system) == 150
    assert system.alpha == pytest.approx((1 - 0.01 ** (1 / 150)) / NET.m, rel=1e-6)


def delayed(problem, step):
    return ol.gradient_descent(problem, alpha=step).with_delay(2)


def test_a_factory_of_ones_own():
    problem = ol.interval(1, 10)
    system = ol.tune(delayed, problem, "rate", bounds={"step": (1e-4, 1)})
    steps = np.linspace(0.03, 0.0618, 4000)
    rates = [max(abs(np.roots([1, -1, 0, step * lam])).max() for lam in (1, 10)) for step in steps]
    assert min(rates) - 1e-4 < ol.rate(system) <= min(rates)
    assert system.parameters["step"] == system.alpha


def test_a_huge_torus():
    net = ol.torus(10_000, dim=3)
    system = ol.tune(ol.heavy_ball, net, rate=0.9999)
    assert ol.rate(system) <= 0.9999 and system.problem is net
    for factor in (0.999, 1.001):
        beta = 1 - (1 - system.beta) * factor
        rival = ol.heavy_ball(net, alpha=1e-4 * (0.9999 - beta) / 0.9999 / net.m, beta=beta)
        assert ol.variance(system) < ol.variance(rival)


def test_an_infeasible_request_gives_the_best_attainable():
    with pytest.raises(ol.Infeasible, match=r"0\.7575") as refusal:
        ol.tune(ol.heavy_ball, NET, rate=0.7)
    assert refusal.value.best == ol.rate(ol.heavy_ball(NET))
    with pytest.raises(ol.Infeasible, match=r"with rate ≤ 0\.9, is 538\.407"):
        ol.tune(ol.heavy_ball, NET, "rate", rate=0.9, variance=500)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ol.tune(ol.heavy_ball, NET, noise="gradient"), "slows to a halt"),
        (lambda: ol.tune(ol.heavy_ball, NET, "varience"), "Did you mean"),
        (lambda: ol.tune(ol.heavy_ball(NET), NET), "method itself"),
        (lambda: ol.tune(delayed, NET), "bounds="),
        (lambda: ol.tune(delayed, NET, bounds={"step": (1, 2)}), "No stable tuning"),
        (lambda: ol.tune(ol.heavy_ball, NET, rate=1), "no limit"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("noise", ["iterate", "gradient"])
def test_fronts_fall_and_stay_above_the_lower_bound(noise):
    found = ol.tradeoff([ol.heavy_ball, ol.nesterov], ol.interval(1, 1000), points=5, noise=noise)
    for front in found.fronts:
        assert len(front.systems) == 5
        assert (np.diff(front.rates) > 0).all() and (np.diff(front.variances) < 0).all()
        assert (front.variances > found.lower_bound(front.time_constants)).all()
    assert "lower bound" in [text.get_text() for text in found.plot().legend.get_texts()]


def test_a_map_shows_the_stability_boundary():
    found = ol.parameter_map(ol.heavy_ball, NET, beta=np.linspace(0, 0.9, 7))
    stable = found.alpha * NET.L < 2 * (1 + found.beta[:, None])
    np.testing.assert_array_equal([np.isfinite(found.values), found.rates < 1], [stable, stable])
    assert found.plot().legend.get_texts()[0].get_text() == "stability boundary"


def test_the_drawn_boundary_is_the_true_one():
    found = ol.parameter_map(
        ol.heavy_ball, ol.interval(1, 10), "rate", beta=np.linspace(0, 0.99, 9)
    )
    alpha, beta = found.plot().axes[0, 0].collections[-1].get_paths()[0].vertices.T
    assert alpha == pytest.approx(2 * (1 + beta) / 10, rel=1e-9)


def test_a_map_of_a_sparse_matrix():
    path = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(500, 500))
    found = ol.parameter_map(ol.heavy_ball, path, alpha=[0.3], beta=[0.5])
    step = 0.3 * 4 * np.sin(np.pi * np.arange(1, 501) / 1002) ** 2
    assert found.values == pytest.approx((3 / (step * (3 - step))).sum(), rel=1e-9)
    assert not found.estimated


def test_sweeps_on_a_process_pool_match_serial_ones():
    def sweeps(executor):
        front = ol.tradeoff(ol.nesterov, NET, points=4, executor=executor).fronts[0]
        return front.variances, ol.parameter_map(
            ol.nesterov, NET, beta=[0, 0.5], executor=executor
        ).values

    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        np.testing.assert_equal(sweeps(pool), sweeps(None))


def test_a_fixed_parameter():
    system = ol.tune(ol.heavy_ball, NET, rate=0.9, beta=0.5, noise="gradient")
    assert (system.beta, system.alpha) == (0.5, pytest.approx(0.1 * 0.4 / 0.9 / NET.m, rel=1e-6))


@pytest.mark.parametrize("limit", [0.99, 0.999, 0.9999])
@pytest.mark.parametrize("problem", [ol.interval(1, 2), ol.spectrum([1, 4, 10])], ids=repr)
def test_the_cusp_of_critical_damping_is_not_missed(problem, limit):
    cusp = ol.nesterov(problem, alpha=(1 - limit) ** 2, beta=limit / (2 - limit), noise="gradient")
    for family in (ol.nesterov, ol.momentum):
        best = ol.tune(family, problem, rate=limit, noise="gradient")
        assert ol.variance(best) <= ol.variance(cusp) * (1 + 1e-6)


def test_a_far_corner_of_the_momentum_family():
    assert (
        ol.variance(ol.tune(ol.momentum, ol.spectrum([1, 2]), rate=0.999, noise="gradient"))
        < 3.336e-4
    )


def test_optima_without_a_rate_limit():
    problem = ol.spectrum([1, 2e6])
    limited = ol.tune(ol.momentum, problem, rate=1 - 1e-9)
    assert ol.variance(ol.tune(ol.momentum, problem)) == pytest.approx(
        ol.variance(limited), rel=1e-6
    )
    assert ol.variance(
        ol.tune(ol.nesterov, ol.interval(1, 2), output="objective")
    ) == pytest.approx(1)
    assert ol.variance(ol.tune(ol.nesterov, ol.spectrum([1, 1.0001]))) == pytest.approx(2)


def test_the_rate_of_a_fast_flow():
    best = ol.tune(
        ol.accelerated_flow, ol.interval(1e4, 1e6), "rate", bounds={"damping": (1, 1000)}
    )
    assert best.parameters["damping"] == pytest.approx(200, rel=1e-6)


def test_a_partial_of_a_built_in_method_is_that_method():
    fixed = ol.tune(partial(ol.heavy_ball, alpha=0.01), ol.interval(1, 9), "rate")
    assert fixed.beta == pytest.approx((1 - 0.1) ** 2)
    found = ol.parameter_map(partial(ol.sgd, weight_decay=1), [[1]], "rate", lr=[0.1], momentum=[0])
    assert found.values.item() == pytest.approx(0.8)


def test_a_lone_method_with_its_bounds():
    (front,) = ol.tradeoff((ol.gradient_descent, {"alpha": (0.01, 0.1)}), [[2]], points=2).fronts
    assert front.rates[0] == pytest.approx(0.8)


def test_a_map_of_a_bound_that_may_be_missing():
    found = ol.parameter_map(
        ol.heavy_ball, [[1]], lambda one: one.beta or None, alpha=[1], beta=[0, 0.5]
    )
    assert found.values.ravel().tolist() == [np.inf, 0.5]
