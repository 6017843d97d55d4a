"""Lightly damped systems whose modes mix, against the norms of their dense powers."""

import control as ct
import numpy as np
import pytest
from oracles import draws
from scipy import linalg
from scipy.optimize import minimize_scalar

import optlti as ol
from optlti.numerics import large_norms, splines

s = ct.tf("s")


def plain(rng, dt):
    """Return resonances in a skewed basis; a sampled one may turn by any angle in a step."""
    turns = 10 ** rng.uniform(-1, 0, 7) * (rng.choice([0.2, 3.1]) if dt else 1)
    decays = 10 ** rng.uniform(-3.3, -2.7, 7) * turns.max()
    A = linalg.block_diag(*([[-d, w], [-w, -d]] for d, w in zip(decays, turns, strict=True)))
    A = linalg.block_diag(linalg.expm(A), 0, -0.4, -0.998) if dt else linalg.block_diag(A, -30)
    V = np.eye(len(A)) + rng.normal(size=A.shape) / 5
    A = V @ A @ np.linalg.inv(V) * (1 if dt else 10.0 ** rng.integers(-6, 7))
    return ct.ss(A, np.ones((len(A), 1)), np.ones(len(A)), 0, dt)


def uneven(rng, n=8):
    X = rng.normal(size=(n, n))
    return np.exp(rng.normal(size=(n, 1))) * (X @ X.T / n + np.eye(n))


def swinging(rng):
    return ol.multi_agent(1 / (s**2 + s / 100), ol.coupling(uneven(rng)))


def circling(rng):
    X, V = rng.normal(size=(16, 16)), np.eye(16) + rng.normal(size=(16, 16)) / 8
    return ol.gradient_flow(ol.coupling(V @ (X - X.T + np.eye(16) / 100) @ np.linalg.inv(V)))


def heavy(rng):
    problem = ol.coupling(uneven(rng))
    return ol.momentum(problem, rng.choice([0.03, 1, 3.9]) / problem.L, 0.997)


KINDS = [lambda rng: plain(rng, 0), lambda rng: plain(rng, True), swinging, circling, heavy]


class Truth:
    def __init__(self, system):
        self.is_discrete, (self._poles, self._V) = bool(system.dt), np.linalg.eig(system.A)
        self.grain = 1 if system.dt else 0.1 / abs(self._poles.imag).max()

    def __call__(self, t):
        t = np.asarray(t)[..., None, None]
        each = self._poles**t if self.is_discrete else np.exp(self._poles * t)
        return np.linalg.norm((self._V * each @ np.linalg.inv(self._V)).real, 2, axis=(-2, -1))

    def highest(self, t):
        values = self(t)
        if self.is_discrete:
            return values.max()
        crests = t[1:-1][
            values[1:-1] >= np.maximum(values[:-2], values[2:]).clip(0.99 * values.max())
        ]
        fine = {"bounds": (-1, 1), "options": {"xatol": 1e-7}}
        near = (minimize_scalar(lambda x, t=t: -self(t + x * self.grain), **fine) for t in crests)
        return max(-found.fun for found in near)


@pytest.fixture
def bounded(monkeypatch):
    """Take the modes of a small network as those of a large one, and note each bound."""
    found, own = [], splines.Ringing.pieces_by_modes

    def noted(response, start, level, unit):
        if pieces := own(response, start, level, unit):
            found.append((response, start, level))
        return pieces

    monkeypatch.setattr(large_norms, "LARGE", 16)
    monkeypatch.setattr(splines.Ringing, "pieces_by_modes", noted)
    return found


@pytest.mark.parametrize("seed", draws(5))
def test_the_hump_the_settling_time_and_their_bounds(seed, bounded):
    system = KINDS[seed % 5](rng := np.random.default_rng(seed))
    truth, peak = Truth(system), ol.hump(system, engine="modal")
    assert peak == pytest.approx(truth.highest(truth.grain * np.arange(8000)), rel=1e-9)
    settled = ol.settling_time(system, engine="modal")
    assert truth(settled + truth.grain * np.arange(3000)).max() < 0.01 * (1 + 1e-9)
    assert truth(settled - truth.is_discrete) > 0.01 * (1 - 1e-9)
    assert bounded
    for response, start, level in bounded[:2] + bounded[-1:]:
        ticks = np.sort(rng.integers(2**level, size=300))
        ticks -= ticks % response.powers.stride
        values, response.seeks_peak = truth((start + ticks) * response.powers.tick), True
        if pieces := response.pieces_by_modes(start, level, unit := np.quantile(values, 0.9)):
            assert (values <= np.maximum(pieces[1], unit)[ticks >> pieces[0]] * (1 + 1e-10)).all()
