"""Tuning for a certificate, against the known optima of the class."""

import pickle

import numpy as np
import pytest

import optlti as ol
from optlti.design.certified import CertifiedSearch
from optlti.design.family import Factory

HARD = ol.interval(1, 100)


def test_the_fastest_momentum_is_triple_momentum():
    best = ol.tune(ol.momentum, HARD, "rate", certified=True)
    assert 0.9 <= ol.certify(best).rate <= 0.9 + 1e-6


def test_it_is_found_without_being_told_where_to_look():
    def family(problem, step, inertia, ahead):
        return ol.momentum(problem, step, inertia, ahead)

    bounds = {"step": (1e-4, 0.04), "inertia": (0, 1), "ahead": (0, 1)}
    best = ol.tune(family, HARD, "rate", bounds=bounds, certified=True)
    assert 0.9 <= ol.certify(best).rate <= 0.9 + 1e-4
    assert [best.parameters[key] for key in bounds] == pytest.approx([0.019, 0.7364, 0.3876], 1e-2)


def test_a_limit_on_the_hump_holds_beyond_quadratics():
    """With α = 1/L the first step can reach the minimizer, and β then sets the overshoot."""
    bounds = {"beta": (0.3, 0.8)}
    best = ol.tune(ol.nesterov, HARD, "rate", hump=1.5, bounds=bounds, alpha=0.01, certified=True)
    old, x, peak = 1.0, 0.0, 0.0
    for _ in range(30):
        old, x = x, 0.99 * (x + best.beta * (x - old))
        peak = max(peak, -x)
    assert 1.495 < peak <= ol.certify(best).hump() <= 1.5
    assert ol.hump(best, start="rest") == pytest.approx(1)


def test_limits_that_leave_little_room():
    """A penalty leads away from them, and a point that merely meets them is far noisier."""
    problem = ol.interval(1, 30)
    near = ol.certify(ol.nesterov(problem, alpha=0.041, beta=0.555))
    assert near.rate < 0.9 and near.hump() < 1.31
    found = ol.certify(ol.tune(ol.nesterov, problem, rate=0.9, hump=1.3, certified=True))
    assert found.rate <= 0.9 and found.hump() <= 1.3 and found.variance < 1.05 * near.variance


def test_the_front_of_descent_has_its_closed_form():
    """The quietest step for a rate ρ is 1 − ρ, whose variance is α²/(1 − ρ²)."""
    found = ol.tradeoff(ol.gradient_descent, HARD, points=2, noise="gradient", certified=True)
    (front,) = found.fronts
    rates = np.array([99 / 101, 100 / 101])
    assert front.rates == pytest.approx(rates, abs=1e-5)
    assert front.variances == pytest.approx((1 - rates) / (1 + rates), rel=1e-3)
    assert "heavy ball" not in [system.name for system in found.named.systems]
    assert not found.bounded
    assert len(found.plot().lines)


def test_a_limit_that_only_quadratics_can_meet_is_refused():
    assert ol.rate(ol.heavy_ball(HARD)) < 0.9
    with pytest.raises(ol.Infeasible) as refusal:
        ol.tune(
            ol.heavy_ball,
            HARD,
            "rate",
            rate=0.9,
            bounds={"beta": (0, 0.9)},
            alpha=0.01,
            certified=True,
        )
    assert refusal.value.best == ol.certify(refusal.value.system).rate > 0.9


def test_a_search_can_be_sent_to_another_process():
    search = pickle.loads(pickle.dumps(CertifiedSearch(Factory(ol.heavy_ball, HARD), None)))
    assert search.measures["variance"](ol.heavy_ball(HARD)) == np.inf


def test_refusals():
    cycling = {"alpha": (0.03, 0.033), "beta": (0.66, 0.7)}
    for method, options, message in [
        (ol.heavy_ball, {"hinf": 3}, "not hinf"),
        (ol.heavy_ball, {"minimize": "settling"}, "not settling"),
        (ol.gradient_flow, {}, "flow"),
        (ol.heavy_ball, {"minimize": "rate", "bounds": cycling}, "No tuning with a certificate"),
    ]:
        with pytest.raises(ValueError, match=message):
            ol.tune(method, HARD, certified=True, **options)
