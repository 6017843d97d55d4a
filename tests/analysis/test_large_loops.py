"""Margins, Nyquist curves and root loci of plain loops in floating point."""

import control as ct
import numpy as np
import pytest
import scipy.optimize
from loop_models import FAMILIES, convection, dense, diffusion, model, structure, unstable
from oracles import draws

import optlti as ol
from optlti.analysis.branches import Branches
from optlti.analysis.float_loop import FloatLoop
from optlti.analysis.loop import exact_loop, loop_of
from optlti.analysis.margins import margins_of
from optlti.systems.stored import whole_block


def figures(found):
    return [found.stable, found.gain, found.phase, found.disk, found.delay]


def closed_poles(G, lam):
    return np.linalg.eigvals(G.A - lam / (1 + lam * G.D[0, 0]) * G.B @ G.C)


def is_stable(G, lam):
    poles = closed_poles(G, lam)
    return poles.real.max() < 0 if G.isctime() else abs(poles).max() < 1


@pytest.mark.parametrize("seed", draws(60))
def test_floats_agree_with_exact_polynomials(seed):
    rng = np.random.default_rng(seed)
    integrators, discrete, rotated = rng.choice([0, 0, 1, 2]), *(rng.random(2) < 0.4)
    direct = rng.normal() * (rng.random() < 0.2)
    G = model(
        FAMILIES[seed % 6], 2 * rng.integers(2, 7), rng, integrators, discrete, rotated, direct
    )
    loop = FloatLoop(whole_block(G), "G")
    found, expected = margins_of(loop), margins_of(exact_loop(G))
    if max(loop.error, loop.range_error) <= 3e-10:
        # Floats put back an integrator that rounding moved, so theirs is a slightly other loop.
        moved = 1e-6 if integrators and (discrete or rotated) else 0
        np.testing.assert_allclose(figures(found), figures(expected), 1e-9, moved)
        np.testing.assert_allclose(found.stable_ranges, expected.stable_ranges, 1e-9, moved)


@pytest.mark.parametrize("scale", [1e-100, 1e7, 1e100])
def test_the_unit_of_time_does_not_matter(scale):
    p = np.geomspace(1, 100, 40)
    omega = scipy.optimize.brentq(
        lambda w: abs((p / 20 / (1j * w + p)).sum()) - 1, 1, 99, xtol=1e-14
    )
    phase = np.pi + np.angle((p / 20 / (1j * omega + p)).sum())
    found = ol.margins(ct.ss(-np.diag(p) * scale, np.ones((40, 1)), p[None] * scale / 20, 0))
    assert found.phase == pytest.approx(np.degrees(phase), rel=1e-11)
    assert round(found.phase, 6) == 144.699936
    assert found.delay * scale == pytest.approx(phase / omega, rel=1e-11)
    assert found.stable_range == pytest.approx((-0.5, np.inf))


@pytest.mark.parametrize(
    ("family", "options"),
    [
        (structure, {"discrete": True}),
        (convection, {"integrators": 1}),
        (unstable, {"rotated": True}),
    ],
)
def test_a_loop_past_the_reach_of_exact_arithmetic(family, options):
    G = model(family, 140, np.random.default_rng(1), **options)
    found = ol.margins(G)
    assert found.stable == is_stable(G, 1) and found.stable_ranges
    for low, high in found.stable_ranges:
        for end, inward in ((low, 1), (high, -1)):
            if np.isfinite(end):
                step = inward * (1e-6 * abs(end) or 1e-4)
                assert is_stable(G, end + step) and not is_stable(G, end - step)
    curve = ol.nyquist_response(G)
    points = 1j * curve.omega[::97] if G.isctime() else np.exp(1j * curve.omega[::97])
    expected = [(G.C @ np.linalg.solve(z * np.eye(G.nstates) - G.A, G.B)).item() for z in points]
    np.testing.assert_allclose(curve.response[::97], expected, rtol=1e-8, atol=1e-12)
    if found.stable:
        assert curve.count == -(family is unstable)


@pytest.mark.parametrize("seed", draws(12))
def test_a_long_transfer_function(seed):
    rng = np.random.default_rng(seed)
    sizes, angles = 1 - 10 ** rng.uniform(-2, 0, 9), rng.uniform(0, 1, 9) ** (1 + seed % 3) * np.pi
    poles = sizes * np.exp(1j * angles) - seed % 2
    below = 3 * np.poly([*poles, *poles.conj(), *[1 - seed % 2] * (seed % 4 > 1)]).real
    G = ct.tf(rng.normal(size=rng.integers(1, 19)) / 10, below, seed % 2 == 0)
    found, expected = ol.margins(G), margins_of(exact_loop(G))
    np.testing.assert_allclose(figures(found), figures(expected), 1e-9, 1e-14)
    np.testing.assert_allclose(found.stable_ranges, expected.stable_ranges, 1e-9, 1e-10)


def test_a_long_delay_in_closed_form():
    found = ol.margins(ct.tf(0.005, np.r_[1, -1, np.zeros(200)], True))
    assert found.stable_range == pytest.approx((0, 2 * np.sin(np.pi / 802) / 0.005), rel=1e-11)
    assert found.delay == 113  # the last d with 2·sin(π/(4·(200 + d) + 2)) > 0.005


def test_a_chain_of_lags_in_closed_form():
    n, gain = 200, 0.9
    G = ct.ss(np.eye(n, k=-1) - np.eye(n), np.eye(n)[:, :1], gain * np.eye(n)[-1:], 0)
    found = ol.margins(G)
    assert found.stable_range == pytest.approx((-1 / gain, np.cos(np.pi / n) ** -n / gain), 1e-11)
    assert found.phase == found.delay == np.inf


def test_a_pole_that_no_gain_moves_off_the_boundary():
    G = model(diffusion, 140, np.random.default_rng(0))
    hidden = ct.ss(np.pad(G.A, (0, 1)), np.r_[G.B, [[1]]], np.c_[G.C, 0], 0)
    assert ol.margins(hidden).stable_ranges == []


@pytest.mark.parametrize("decades", [12, 15, 20])
def test_an_integrator_beside_poles_of_many_decades(decades):
    """A sum of lags is passive, so every gain is stable and S − ½ peaks at the ends."""
    p = np.r_[0, np.geomspace(1, 10.0**decades, 139)]
    r = np.r_[0.01, p[1:] / 50]
    found = ol.margins(ct.ss(-np.diag(p), np.ones((140, 1)), r[None], 0))
    assert found.stable_ranges == [(0, np.inf)] and found.phase.kind == "exact"
    assert found.disk == pytest.approx(2, rel=1e-9)

    def G(log_omega):
        return (r / (1j * np.exp(log_omega) + p)).sum()

    crossover = scipy.optimize.brentq(lambda x: abs(G(x)) - 1, -9, 60, xtol=1e-14)
    assert found.phase == pytest.approx(180 + np.angle(G(crossover), deg=True), rel=1e-9)


@pytest.mark.parametrize("seed", draws(12))
def test_resonances_of_many_decades(seed):
    rng = np.random.default_rng(seed)
    omega = np.geomspace(1, 10 ** rng.uniform(12, 18), 5) * 10 ** rng.uniform(-8, 0)
    A = np.pad(np.kron(np.diag(omega), [[0, 1], [-1, -0.1]]), (0, 1))
    C = np.r_[np.kron(omega * rng.uniform(0, 0.2, 5), rng.permutation([0, 1])), omega[0] / 2]
    G = ct.ss(A, np.r_[[0, 1] * 5, 1][:, None], C[None], 0)
    loop = FloatLoop(whole_block(G), "G")
    found, expected = margins_of(loop), margins_of(exact_loop(G))
    assert loop.error < 3e-10
    np.testing.assert_allclose(figures(found), figures(expected), 1e-9)
    np.testing.assert_allclose(found.stable_ranges, expected.stable_ranges, 1e-9)


def test_slow_poles_that_a_schur_form_loses_are_refused():
    rng, p = np.random.default_rng(0), np.geomspace(1, 1e22, 130)
    A = np.sqrt(np.outer(p, p)) * rng.normal(size=(130, 130)) / 99 - np.diag(p)
    with pytest.raises(ValueError, match="Rounding decides"):
        ol.margins(ct.ss(A, np.ones((130, 1)), p[None] / 50, 0))


@pytest.mark.parametrize("family", [structure, dense, unstable])
@pytest.mark.parametrize("direct", [0, -1])
def test_each_point_of_a_locus_is_a_pole(family, direct):
    G = model(family, 30, np.random.default_rng(2), direct=direct * 0.9)
    gains, branches = Branches(loop_of(G)).traced()
    assert (gains[0], gains[-1]) == (0, 1.5) and 1 in gains
    for lam, poles in zip(gains[::5], branches[::5], strict=True):
        apart = abs(closed_poles(G, lam)[:, None] - poles)
        assert apart[scipy.optimize.linear_sum_assignment(apart)].max() < 1e-6 * abs(poles).max()


def test_the_disk_margin_of_a_finely_sampled_loop():
    G = ct.ss(ct.tf([2, 1], [1, 3, 2, 0, 0]) * ct.tf([4, 1], [1, 9])).sample(1e-3)
    z = np.exp(1j * np.geomspace(1e-5, 1e-2, 20_000))[:, None, None]
    values = (G.C @ np.linalg.solve(z * np.eye(5) - G.A, G.B[None])).ravel()
    assert ol.margins(G).disk == pytest.approx(1 / abs(1 / (1 + values) - 0.5).max(), rel=1e-6)


def test_only_siso_loops_have_margins():
    with pytest.raises(ValueError, match="SISO"):
        ol.margins(ct.ss(-np.eye(20), np.eye(20), np.eye(20), 0))
