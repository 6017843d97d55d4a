"""The sketch of a minibatch, and the search that starts from it."""

import numpy as np
import pytest
from batches import METHODS, regression
from oracles import draws

import optlti as ol
from optlti.design import optimize
from optlti.design.box import Box
from optlti.design.family import Factory, Point
from optlti.design.figures import Goal
from optlti.design.mixed import sketch
from optlti.design.ranges import given


@pytest.mark.parametrize("seed", draws(9))
def test_it_is_exact_if_each_sample_has_one_feature(seed, monkeypatch):
    monkeypatch.setattr(sketch, "_FEATURES", 1)
    X, y = regression(seed, 8, 2)
    X = X * np.tile(np.eye(2), (4, 1))
    problem, output = ol.least_squares(X, y, 0.1), ["iterate", "objective", "velocity"][seed % 3]
    factory = Factory(METHODS[seed % 9], problem, {"output": output}, batch_size=2)
    family = Box(factory, given({"a": (0.1 / problem.L, 0.3 / problem.L)}))
    point = Point(family, family.bounds.mean(axis=1))
    found = sketch.Sketched.of(point, Goal("variance", {}))
    assert np.exp(found.pieces(point, "variance")) == pytest.approx([ol.variance(point.model)])
    assert found.pieces(point, "rate").max() == pytest.approx(ol.rate(point.model).growth)


@pytest.mark.parametrize(("spread", "holds"), [(0, True), (1, False)])
def test_the_search_ends_where_it_would_without_it(spread, holds, monkeypatch):
    """Samples of unlike lengths correlate the modes, and then the sketch is not relied on."""
    random = np.random.default_rng(0)
    X = random.standard_normal((300, 12)) * np.exp(spread * random.standard_normal((300, 1)))
    problem = ol.least_squares(X, random.standard_normal(300))
    expected = ol.tune(ol.gradient_descent, problem, "rate", batch_size=1)
    starts, sketched = [], optimize._sketched
    monkeypatch.setattr(sketch, "_FEATURES", 1)
    monkeypatch.setattr(optimize, "_sketched", lambda *a: starts.extend(sketched(*a)) or starts)
    found = ol.tune(ol.gradient_descent, problem, "rate", batch_size=1)
    assert ol.rate(found).gap == pytest.approx(ol.rate(expected).gap, rel=1e-8)
    assert bool(starts) == holds
