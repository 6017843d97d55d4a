"""Difference equations and Polyak's theorems, against exact and plain iteration."""

import itertools
import math
import pickle
from fractions import Fraction

import control as ct
import numpy as np
import pytest
import scipy.sparse
from oracles import draws

import optlti as ol
from optlti import theory


def iterate(coefficients, start, steps):
    x = list(start)
    while len(x) < steps:
        x.append(sum(np.dot(a, x[-1 - i]) for i, a in enumerate(coefficients)))
    return np.array(x, dtype=float)


def commuting(roots, seed):
    """Symmetric coefficients with one eigenbasis, and a row of `roots` for each eigenvector."""
    V = np.linalg.qr(np.random.default_rng(seed).normal(size=(len(roots),) * 2))[0]
    return [(V * a) @ V.T for a in -np.array([np.poly(row)[1:] for row in roots]).T]


@pytest.mark.parametrize("rho", [Fraction(11, 12), 11 / 12])
def test_order_twelve_matches_rational_arithmetic(rho):
    equation = ol.difference_equation(roots=[rho] * 12)
    exact = [-math.comb(12, i) * (-Fraction(11, 12)) ** i for i in range(1, 13)]
    x = iterate(exact, [0] * 11 + [1], 600)
    assert equation.trajectory(steps=600) == pytest.approx(x, rel=1e-12, abs=0)
    assert theory.binomial_bound(12, rho, range(1, 601)) == pytest.approx(x, rel=1e-12, abs=0)
    assert equation.peak().peak == pytest.approx(x.max(), rel=1e-9)
    assert ol.rate(equation) == pytest.approx(11 / 12, rel=1e-15)
    assert ol.variance(equation) == pytest.approx((x**2).sum(), rel=1e-9)
    worst = iterate(exact, [-1, 1] * 6, 300)
    assert equation.worst_start().peak == pytest.approx(abs(worst).max(), rel=1e-9)
    assert ol.rate(ol.difference_equation(exact)) == pytest.approx(11 / 12, rel=1e-15)


@pytest.mark.parametrize(("order", "rho"), [(36, 0.9375), (36, -0.9375), (20, 1 - 2**-14)])
def test_high_orders(order, rho):
    equation = ol.difference_equation(roots=[rho] * order)
    assert equation.peak().peak == pytest.approx(
        theory.binomial_peak(order, abs(rho)).peak, rel=1e-11
    )
    assert equation.worst_start().peak.kind == "exact"


def test_a_small_peak_under_a_high_hump():
    equation = ol.difference_equation(roots=[0.875 + 0.0625j, 0.875 - 0.0625j] * 7)
    exact = [Fraction(1)]
    for _ in range(7):
        exact = np.convolve(exact, [1, Fraction(-7, 4), Fraction(197, 256)])
    x = iterate(-exact[1:], [1] * 14, 300)
    assert equation.peak(np.ones(14)).peak == pytest.approx(abs(x).max(), rel=1e-12)


def test_peak_table():
    peaks = [theory.binomial_peak(n) for n in range(2, 8)]
    expected = [1, 2.962963, 16.518631, 136.37463, 1493.8328, 20404.509]
    assert [one.peak for one in peaks] == pytest.approx(expected, rel=1e-7)
    for n, one in enumerate(peaks, start=2):
        x = ol.difference_equation(roots=[Fraction(n - 1, n)] * n).trajectory()
        assert np.flatnonzero(x == x.max()).tolist() == [one.step - 1, one.step]
        assert one.step == n * (n - 1)


@pytest.mark.parametrize("seed", range(8))
def test_worst_start_beats_every_corner(seed):
    rng = np.random.default_rng(seed)
    pair = rng.uniform(0.5, 0.95) * np.exp(1j * rng.uniform(0.1, 3))
    roots = [pair, pair.conjugate(), *rng.uniform(-0.9, 0.9, seed % 4)]
    coefficients, equation = -np.poly(roots)[1:], ol.difference_equation(roots=roots)
    corners = itertools.product([-1, 1], repeat=len(roots))
    expected = max(abs(iterate(coefficients, corner, 150)).max() for corner in corners)
    worst = equation.worst_start()
    assert worst.peak == pytest.approx(expected, rel=1e-10)
    assert worst.peak.kind == "exact"
    assert abs(iterate(coefficients, worst.start, 150)[worst.step - 1]) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_matrix_equations_follow_plain_iteration(seed):
    rng = np.random.default_rng(seed)
    coefficients = np.array([1.2, -0.5, 0.05])[:, None, None] * np.eye(2)
    coefficients += 0.03 * rng.normal(size=(3, 2, 2))
    start, equation = rng.normal(size=(3, 2)), ol.difference_equation(coefficients)
    x = iterate(coefficients, start, 200)
    assert equation.trajectory(start, 200) == pytest.approx(x, abs=1e-12)
    assert pytest.approx(x[2:23]) == ct.initial_response(equation, 20, start.ravel()).outputs.T
    assert equation.peak(start).peak == pytest.approx(np.linalg.norm(x, axis=1).max())
    worst = equation.worst_start()
    assert np.linalg.norm(worst.start, axis=1).max() <= 1 + 1e-12
    for trial in rng.normal(size=(20, 3, 2)):
        unit = trial / np.linalg.norm(trial, axis=1, keepdims=True)
        assert np.linalg.norm(iterate(coefficients, unit, 30), axis=1).max() <= worst.peak


@pytest.mark.parametrize("seed", range(5))
def test_theorems_one_to_three(seed):
    roots = np.random.default_rng(seed).uniform(0.6, 0.95, size=(3, 3))
    scalar = ol.difference_equation(roots=roots[0])
    floor = theory.binomial_bound(3, roots[0].min(), range(1, 81))
    assert (scalar.trajectory(steps=80) >= floor).all()
    assert theory.unavoidable_peak(scalar).peak == pytest.approx(floor.max())

    coefficients = commuting(roots, seed)
    assert theory.commuting_rate(coefficients) == pytest.approx(roots.max(), rel=1e-9)
    bound = theory.unavoidable_peak(coefficients)
    assert bound.peak == pytest.approx(theory.binomial_peak(3, roots.min()).peak)
    assert np.linalg.norm(iterate(coefficients, bound.start, bound.step)[-1]) >= bound.peak


def test_forms_of_input():
    A = np.array([[0.5, 0.1], [0.0, 0.4]])
    expected = ol.difference_equation([A, -0.06 * np.eye(2)]).A
    for given in ([A.tolist(), -0.06], (scipy.sparse.csr_array(A), Fraction(-6, 100))):
        assert (expected == ol.difference_equation(given).A).all()
    assert (ol.difference_equation(A).A == A).all()
    assert ol.difference_equation(0.5).order == 1
    assert ol.difference_equation(np.array([[1], [2]])).A.tolist() == [[0, 1], [2, 1]]


def test_huge_roots_whose_product_is_a_float():
    equation = ol.difference_equation(roots=[2.0**900, 2.0**-900])
    assert equation.coefficients.ravel().tolist() == [2.0**900, -1]


def test_pickle_and_plot():
    equation = pickle.loads(pickle.dumps(ol.difference_equation(roots=[0.8] * 5, name="a.b")))
    assert ol.rate(equation) == pytest.approx(0.8, rel=1e-15)
    assert equation.plot().lines[0, 0][0].get_ydata().max() == pytest.approx(136.37463)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ol.difference_equation(), "either"),
        (lambda: ol.difference_equation([]), "one or more"),
        (lambda: ol.difference_equation([np.eye(2), np.eye(3)]), "one size"),
        (lambda: ol.difference_equation([[[1, 2], [3]]]), "unequal length"),
        (lambda: ol.difference_equation([1, np.nan]), "NaN"),
        (lambda: ol.difference_equation(roots=[0.5j]), "conjugate"),
        (lambda: ol.difference_equation(roots=[np.inf]), "finite"),
        (lambda: ol.difference_equation(roots=[1e200] * 2), "Divide them"),
        (lambda: ol.difference_equation(roots=[1e30] * 11), "Divide them"),
        (lambda: ol.difference_equation(roots=[1.5e308 + 1.5e308j, -1.5e308j]), "Divide them"),
        (lambda: ol.difference_equation([scipy.sparse.eye_array(10**6)]), "limit"),
        (lambda: ol.difference_equation([2]).trajectory(), "give `steps`"),
        (lambda: ol.difference_equation([2]).peak(), "unit circle"),
        (lambda: ol.difference_equation([0.5]).peak([1, 2]), "1 initial values"),
        (lambda: theory.commuting_rate([np.eye(2, k=1), np.eye(2, k=-1)]), "do not commute"),
        (lambda: theory.unavoidable_peak([1, -0.5]), "real roots"),
        (lambda: theory.binomial_peak(3, 1), "between 0 and 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("seed", draws(8))
def test_fast_roots_beside_slow_ones(seed):
    """Their tiny coefficients make balancing grade the states by far more than they ever grow."""
    random = np.random.default_rng(seed)
    fast = np.exp(-random.choice([5, 10, 25]) * random.uniform(0.5, 1.3, 5) + 1j * np.arange(5))
    slow = random.uniform(0.6, 0.95, 3) * np.exp(0.3j)
    roots = np.r_[fast, slow, fast.conj(), slow.conj()]
    equation = ol.difference_equation(-np.poly(roots).real[1:])
    A, powers = equation.A, [np.eye(len(roots))]
    for _ in range(400):
        powers.append(A @ powers[-1])
    hump, firsts = np.linalg.norm(powers, 2, axis=(1, 2)).max(), np.array(powers)[:, 0]
    assert float(ol.hump(equation)) == pytest.approx(hump, 1e-8)
    assert equation.peak().peak == pytest.approx(abs(firsts[:, -1]).max(), 1e-8)
    assert equation.worst_start().peak == pytest.approx(abs(firsts).sum(axis=1).max(), 1e-8)
    found = ol.envelope(equation)
    assert hump <= found.constant < 3 * hump
    assert np.linalg.eigvalsh(found.P - A.T @ found.P @ A)[0] > -1e-12 * found.constant**2
