"""Discrete curves with many outputs, against plain iteration."""

import control as ct
import numpy as np
import pytest
from oracles import draws

import optlti as ol
from optlti.numerics import stepped


def drawn(seed):
    """Return a chain that may amplify or ring, between sparse or dense sides of any size."""
    rng, n = np.random.default_rng(seed), 160
    behind, ahead = rng.uniform(0.2, 0.45), rng.uniform(0, 0.3) * rng.choice([-1, 1])
    A = np.diag(rng.uniform(0.2, 0.5, n)) + behind * np.eye(n, k=-1) + ahead * np.eye(n, k=1)
    A *= rng.choice([0.9, 0.99, 1.03]) / np.linalg.norm(A, 2)
    B = [np.eye(n), rng.normal(size=(n, 120)), np.eye(n)[:, :3]][seed % 3]
    C = [np.eye(n), np.eye(n) - 1 / n, rng.normal(size=(110, n))][seed // 3 % 3]
    return ct.ss(A, B * 10.0 ** rng.integers(-30, 30), C, 0, True)


def squares(system, steps):
    found, X = [0.0], system.B
    for _ in range(steps):
        found, X = [*found, np.square(system.C @ X).sum()], system.A @ X
    return np.array(found)


@pytest.mark.parametrize("seed", draws(9))
@pytest.mark.parametrize("times", [np.arange(600), np.r_[:40, 255, 256, 257, 599]])
def test_the_impulse_and_variance_curves(seed, times):
    system = drawn(seed)
    true = squares(system, 600)
    norms = ol.impulse_response(system, times, engine="modal").outputs
    assert norms == pytest.approx(np.sqrt(true[times]), rel=1e-9, abs=1e-12 * true.max() ** 0.5)
    growth = ol.variance_response(system, times, engine="modal").outputs
    assert growth == pytest.approx(true.cumsum()[times], rel=1e-9, abs=1e-20 * true.sum())


def test_what_was_left_out_may_come_to_matter(monkeypatch):
    monkeypatch.setattr(stepped, "_FAINT", 1e-2)
    system = drawn(0)
    assert ol.impulse_response(system, 200).outputs ** 2 == pytest.approx(
        squares(system, 200), rel=1e-9, abs=0
    )


def test_a_response_whose_square_is_no_float():
    system = drawn(0)
    tiny = ct.ss(system.A, np.eye(160) * 1e-100, np.eye(160) * 1e-100, 0, True)
    true = np.sqrt(squares(ct.ss(system.A, np.eye(160), np.eye(160), 0, True), 50)) * 1e-200
    assert ol.impulse_response(tiny, 50).outputs == pytest.approx(true, rel=1e-9, abs=0)
