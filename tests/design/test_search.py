"""The optima of `tune`, against closed forms and against grids of plain matrices."""

import math
import warnings

import control as ct
import numpy as np
import pytest
from oracles import draws
from scipy.optimize import minimize

import optlti as ol
from optlti.design import peaks, stability

WIDE = ol.interval(1, 100)


def momenta(problem, alpha, **betas):
    return ol.multistep(problem, np.diff([-1, *betas.values(), 0]), alpha)


def companions(values, alpha, beta, delay):
    """Return A for heavy ball with a delay; the axes are those of α and β, and then λ."""
    n = max(2, delay + 1)
    A = np.tile(np.eye(n, k=1), (*np.broadcast(alpha, beta).shape, len(values), 1, 1))
    A[..., -1, -1] += (1 + beta)[..., None]
    A[..., -1, -2] -= beta[..., None]
    A[..., -1, -1 - delay] -= alpha[..., None] * values
    return A


@pytest.mark.parametrize("seed", draws(10))
def test_no_point_of_a_grid_is_faster_within_a_limit(seed):
    rng = np.random.default_rng(seed)
    delay, kappa = seed % 3, 3 * 30 ** rng.random()
    values = np.r_[1, kappa, rng.uniform(1, kappa, 2)]
    alpha, beta = np.geomspace(0.02, 4, 36)[:, None] / kappa, np.linspace(-0.5, 0.95, 30)
    A = companions(values, alpha, beta, delay)
    rates = abs(np.linalg.eigvals(A)).max(axis=(-2, -1))
    A, rates = A[rates < 0.998], rates[rates < 0.998]
    nu = np.exp(1j * np.pi * np.linspace(0, 1, 400) ** 2)[:, None, None, None]
    powers = nu ** np.arange(A.shape[-1] + 1)
    gains = (1 / abs(powers[..., -1] - (powers[..., :-1] * A[..., -1, :]).sum(-1))).max(axis=(0, 2))
    limit = math.sqrt(gains.min() * gains[rates.argmin()]) * 1.01
    bounds = {"alpha": (0.01 / kappa, 5 / kappa), "beta": (-0.6, 1)}
    with warnings.catch_warnings(action="ignore", category=ol.OnBound):
        best = ol.tune(
            ol.heavy_ball, ol.spectrum(values), "rate", hinf=limit, bounds=bounds,
            transform=lambda system: system.with_delay(delay),
        )  # fmt: skip
    assert ol.hinf_norm(best) <= limit * (1 + 1e-12)
    assert ol.rate(best) <= rates[gains * 1.005 < limit].min()


@pytest.mark.parametrize("seed", draws(6))
def test_no_point_of_a_grid_is_faster_on_a_complex_spectrum(seed):
    rng = np.random.default_rng(seed)
    values = rng.uniform(0.05, 1, 3) * np.exp(1j * rng.uniform(0, 1.5, 3))
    alpha, beta = np.geomspace(1e-3, 8, 200)[:, None, None], np.linspace(-1, 1, 200)[:, None]
    trace = 1 + beta - alpha * values
    root = np.sqrt(trace**2 - 4 * beta)
    rates = np.maximum(abs(trace + root), abs(trace - root)).max(axis=-1) / 2
    best = ol.tune(ol.heavy_ball, ol.spectrum(np.r_[values, values.conj()]), "rate")
    assert ol.rate(best) <= rates.min()


@pytest.mark.parametrize("c", [1, 0.123])
def test_two_poles_meet_at_a_complex_eigenvalue(c):
    """The optimistic gradient method, α = 1/2c and γ = 1, has the double pole (1 ± j)/2 here."""
    best = ol.tune(ol.momentum, ol.coupling([[0, c], [-c, 0]]), "rate")
    assert ol.rate(best) == pytest.approx(math.sqrt(0.5), abs=1e-5)


@pytest.mark.parametrize("seed", draws(12))
def test_the_conditions_on_close_complex_poles_are_exact(seed):
    rng, continuous = np.random.default_rng(seed), bool(seed % 2)
    offsets = 10 ** rng.uniform(-3, -0.5) * np.exp(2j * np.pi * rng.random(1 + seed % 3))
    logs = -0.5 + 1j * rng.choice([1, np.pi]) + offsets
    rows = stability.from_poles((logs if continuous else np.exp(logs))[None], continuous)
    assert stability.conditions(rows, logs.real.max() + 1e-6, continuous)[0].min() > 0
    assert stability.conditions(rows, logs.real.max() - 1e-6, continuous)[0].min() < 0


@pytest.mark.parametrize("seed", draws(8))
def test_the_conditions_hold_just_within_the_rate(seed):
    rng, continuous = np.random.default_rng(seed), bool(seed % 2)
    pairs = 10 ** rng.uniform(-4, -1) * (-rng.random(1 + seed) + 1j * rng.random(1 + seed))
    logs = np.r_[pairs, pairs.conj(), [-rng.random() * abs(pairs[0])] * (seed % 3 == 0)]
    rows = stability.from_poles((logs if continuous else np.exp(logs))[None], continuous).real
    growth = logs.real.max()
    assert stability.growths(rows, continuous).max() == pytest.approx(growth, rel=1e-6)
    assert stability.conditions(rows, 0.999 * growth, continuous)[0].min() > 0
    assert stability.conditions(rows, 1.001 * growth, continuous)[0].min() < 0


@pytest.mark.parametrize("kappa", [30, 1e6])
def test_peaks_in_floats_are_near_the_analyses(kappa):
    system = ol.nesterov(ol.interval(1, kappa))
    A = np.array([system.mode(lam).A for lam in (1, kappa)])
    assert peaks.humps(A).max() == pytest.approx(ol.hump(system), rel=1e-3)


def test_no_four_step_method_is_faster_than_heavy_ball():
    bounds = {"alpha": (1e-4, 0.1), "b1": (-1, 1), "b2": (-1, 1), "b3": (-1, 1)}
    assert ol.rate(ol.tune(momenta, WIDE, "rate", bounds=bounds)) == pytest.approx(9 / 11, abs=1e-8)
    quiet = ol.tune(momenta, WIDE, rate=0.9, bounds=bounds)
    assert ol.rate(quiet) <= 0.9
    assert ol.variance(quiet) <= 37.9670023  # the best of 40,000 by differential evolution


def test_a_long_delay():
    # The slowest mode is critically damped, with a double pole at d/(d + 1).
    best = ol.tune(ol.gradient_descent, [[1]], "rate", transform=lambda s: s.with_delay(20))
    assert ol.rate(best) == pytest.approx(20 / 21, abs=1e-8)


@pytest.mark.parametrize("kappa", [100, 1e10])
def test_built_in_ranges(kappa):
    problem = ol.interval(1, kappa)
    for best, known in [
        (ol.tune(ol.sgd, problem, "rate"), ol.heavy_ball),
        (ol.tune(ol.sgd, problem, "rate", nesterov=True), ol.nesterov),
        (ol.tune(ol.sgd, problem, "rate", momentum=0), ol.gradient_descent),
        (ol.tune(ol.quasi_hyperbolic, problem, "rate"), ol.heavy_ball),
        (ol.tune(ol.triple_momentum, problem, "rate"), ol.heavy_ball),
        (ol.tune(ol.robust_heavy_ball, problem, "rate"), ol.heavy_ball),
        (ol.tune(ol.accelerated_flow, problem, "rate"), ol.accelerated_flow),
    ]:
        assert ol.rate(best).gap == pytest.approx(ol.rate(known(problem)).gap, rel=1e-5), best


def test_a_flow_needs_a_limit_on_its_gain():
    with pytest.raises(ValueError, match="keeps falling as alpha grows"):
        ol.tune(ol.gradient_flow, WIDE, "rate")
    quiet = ol.tune(ol.gradient_flow, WIDE, rate=0.5, noise="gradient")
    assert quiet.alpha == pytest.approx(math.log(2))


@pytest.mark.parametrize(
    ("limit", "step"),
    [
        ({"gain_margin": 4}, 0.5),
        ({"phase_margin": 60}, 2 * math.sin(math.radians(90 - 60))),
        ({"delay_margin": 3}, 2 * math.sin(math.pi / 14)),
    ],
)
def test_margins_of_descent(limit, step):
    best = ol.tune(ol.gradient_descent, WIDE, "rate", **limit)
    ((name, least),) = limit.items()
    assert best.alpha * WIDE.L == pytest.approx(step, rel=1e-7)
    assert getattr(ol.margins(best), name.removesuffix("_margin")) >= least


def test_a_level_stretch_of_the_rate_is_crossed():
    # At a small momentum this limit fixes the gap; critical damping then doubles it.
    best = ol.tune(ol.heavy_ball, ol.interval(1, 2000), "rate", variance=1.4e-3, noise="gradient")
    assert ol.rate(best).gap == pytest.approx(4 * 1.4e-3, rel=1e-2)


def test_an_infeasible_margin_gives_the_member_that_comes_nearest():
    with pytest.raises(ol.Infeasible, match=r"gain_margin ≥ 9.*rate ≤ 0\.995") as refusal:
        ol.tune(ol.gradient_descent, WIDE, rate=0.995, gain_margin=9)
    assert (refusal.value.best, refusal.value.system.alpha) == pytest.approx((4, 0.005))
    with pytest.raises(ol.Infeasible, match="No stable tuning") as refusal:
        ol.tune(ol.gradient_descent, WIDE, bounds={"alpha": (0.03, 1)})
    assert (refusal.value.best, refusal.value.system.alpha) == pytest.approx((2, 0.03))


def test_the_best_attainable_value_can_be_asked_for():
    with pytest.raises(ol.Infeasible) as refusal:
        ol.tune(ol.sgd, WIDE, rate=0.5)
    assert ol.rate(ol.tune(ol.sgd, WIDE, rate=refusal.value.best)) <= refusal.value.best


@pytest.mark.parametrize("seed", draws(2))
def test_the_least_hump_over_many_complex_eigenvalues(seed):
    rng = np.random.default_rng(seed)
    values = np.exp(rng.normal(size=200) / 2 + 1j * rng.uniform(0, 1, 200))
    problem = ol.spectrum(np.r_[values, values.conj()])
    limit = 1 - 0.7 * ol.rate(ol.tune(ol.heavy_ball, problem, "rate")).gap

    def hump(x):
        A = np.array([[[0, 1], [-x[1], 1 + x[1] - x[0] * lam]] for lam in values])
        powers = np.array([np.linalg.matrix_power(A, k) for k in range(1, 9)])
        excess = max(abs(np.linalg.eigvals(A)).max() - limit, 0)
        return np.linalg.norm(powers, 2, (2, 3)).max() + 1e3 * excess

    tuned = ol.tune(ol.heavy_ball, problem, "hump", rate=limit)
    start = tuned.alpha, tuned.beta
    assert hump(start) == pytest.approx(ol.hump(tuned), rel=1e-8)
    rival = minimize(hump, start, method="Nelder-Mead", options={"maxfev": 60})
    assert hump(start) <= rival.fun * (1 + 1e-6)


def test_the_settling_time_of_agents_with_negative_couplings():
    def agents(problem, k):
        return ol.multi_agent(ct.tf(1, [1, 1, 2]), problem, k)

    problem = ol.coupling(np.diag([-1, 0, 1, 2]))
    with pytest.warns(ol.OnBound):
        tuned = ol.tune(agents, problem, "settling", bounds={"k": (1e-3, 10)})
    grid = [ol.settling_time(agents(problem, k)) for k in np.geomspace(1e-3, 1.9, 30)]
    assert ol.settling_time(tuned) <= min(grid) * (1 + 1e-6)


@pytest.mark.parametrize("seed", draws(3))
def test_the_least_peak_gain_over_complex_eigenvalues(seed):
    rng = np.random.default_rng(seed)
    values = 10 ** rng.uniform(-1, 1, 2 + seed % 9) * np.exp(1j * rng.uniform(0, 1.1, 2 + seed % 9))
    z = np.exp(1j * np.pi * np.linspace(-1, 1, 4001) ** 3)[:, None]

    def peak(x):
        alpha, beta = x
        linear = alpha * values - 1 - beta
        roots = (np.outer([1, -1], np.sqrt(linear**2 - 4 * beta)) - linear) / 2
        return 1 / abs(z * z + linear * z + beta).min() if abs(roots).max() < 1 else 1e99

    tuned = ol.tune(ol.heavy_ball, ol.spectrum(np.r_[values, values.conj()]), "hinf")
    grid = [(a, b) for a in np.geomspace(0.01, 3, 12) for b in np.linspace(-0.9, 0.9, 10)]
    for start in min(grid, key=peak), (tuned.alpha, tuned.beta):
        rival = minimize(peak, start, method="Nelder-Mead", options={"xatol": 1e-7})
        assert peak((tuned.alpha, tuned.beta)) <= rival.fun * (1 + 1e-4)
