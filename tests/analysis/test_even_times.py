"""Curves at evenly spaced times whose step is no power of two, against plain iteration."""

import control as ct
import numpy as np
import pytest
from scipy import linalg

import optlti as ol


def model(n, kind):
    random = np.random.default_rng(n)
    if kind == "chain":
        A = -np.diag(random.uniform(0.5, 2, n)) @ (np.eye(n) - 0.95 * np.eye(n, k=-1))
    else:
        A = random.standard_normal((n, n)) / np.sqrt(n)
        A -= (np.linalg.eigvals(A).real.max() + 0.05) * np.eye(n)
    return ct.ss(A, random.standard_normal((n, n)), random.standard_normal((n, n)), 0)


@pytest.mark.parametrize(("n", "kind"), [(5, "dense"), (110, "dense"), (320, "chain")])
@pytest.mark.parametrize("first", [0, 3])
def test_responses_and_covariances(n, kind, first):
    G, times = model(n, kind), np.linspace(0, 7, 100)
    step, P = linalg.expm(G.A * times[1]), linalg.solve_continuous_lyapunov(G.A, -G.B @ G.B.T)
    rows, norms, variances = G.C, [], []
    for _ in times:
        Y = G.C @ P @ G.C.T - rows @ P @ rows.T
        norms.append(np.linalg.norm(rows @ G.B))
        variances.append(Y.trace())
        rows = rows @ step
    for curve, true in (ol.impulse_response, norms), (ol.variance_response, variances):
        found = np.asarray(curve(G, times[first:], engine="modal").outputs)
        assert found == pytest.approx(true[first:], 1e-10)
    assert abs(ol.covariance(G, step=7) - Y).max() < 1e-10 * Y.max()
