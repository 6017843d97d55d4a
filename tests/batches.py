"""The moments of minibatch SGD from every possible batch, in Kronecker products."""

from itertools import combinations, product

import control as ct
import numpy as np
import pytest

import optlti as ol

AVERAGE = ct.tf([0.2, 0], [1, -0.8], True)

METHODS = [
    lambda p, a, **k: ol.gradient_descent(p, alpha=a, **k),
    lambda p, a, **k: ol.heavy_ball(p, alpha=a / 30, beta=0.995, **k),
    lambda p, a, **k: ol.nesterov(p, alpha=a / 2, beta=0.6, **k),
    lambda p, a, **k: ol.sgd(p, a / 2, 0.7, nesterov=True, **k),
    lambda p, a, **k: ol.quasi_hyperbolic(p, lr=a, momentum=0.9, **k).with_delay(2),
    lambda p, a, **k: ol.heavy_ball(p, alpha=a / 3, beta=0.3, **k).with_filter(AVERAGE),
    lambda p, a, **k: ol.sgd(p, a / 2, 0.5, **k).with_output_filter(AVERAGE),
    lambda p, a, **k: ol.from_loop(ct.tf([a, -a / 2], [1, -1.2, 0.2], True), p, **k),
    lambda p, a, **k: ol.gradient_descent(p, alpha=a, **k).with_delay(1),
]


def standardized(name):
    """Return one of scikit-learn's data sets, with each column and y standardized."""
    X, y = getattr(pytest.importorskip("sklearn.datasets"), f"load_{name}")(return_X_y=True)
    return (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()


def regression(seed, count=6, n=3):
    """Return small data with correlated columns and noise that differs between samples."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((count, n)) @ (np.eye(n) + random.standard_normal((n, n)) / 3)
    return X, X @ random.standard_normal(n) + X[:, 0] * random.standard_normal(count)


class Enumerated:
    """A plant from (gradient, noise) to (query, output), with a constant 1 as its last state."""

    def __init__(self, plant, X, y, ridge, size, distinct=False, P=None):
        count, n = X.shape
        self.hessian = X.T @ X / count + ridge * np.eye(n)
        self.minimizer = best = np.linalg.solve(self.hessian, X.T @ y / count)
        P, each = np.eye(n) if P is None else P, np.eye(n)
        batches = combinations(range(count), size) if distinct else product(*[range(count)] * size)
        A, B, query, C, D = (
            np.kron(part, each)
            for part in (plant.A, plant.B[:, :1], plant.C[:1], plant.C[1:], plant.D[1:, :1])
        )
        self.steps, self.views = [], []
        for rows in map(list, batches):
            H = X[rows].T @ X[rows] / size + ridge * each
            gradient = P @ np.c_[H @ query, H @ best - X[rows].T @ y[rows] / size]
            moved = np.pad(A, ((0, 0), (0, 1))) + B @ gradient
            self.steps.append(np.vstack([moved, np.eye(len(A) + 1)[-1]]))
            self.views.append(np.pad(C, ((0, 0), (0, 1))) + D @ gradient)
        self.steps, self.views = np.array(self.steps), np.array(self.views)
        own = self.steps[:, :-1, :-1]
        self.operator = np.einsum("sij,skl->ikjl", own, own).reshape(A.size, -1) / len(own)

    def rate(self):
        return abs(np.linalg.eigvals(self.operator)).max() ** 0.5

    def seen(self, M):
        return (self.views @ M @ self.views.mT).mean(axis=0)

    def covariance(self):
        drive = self.steps[:, :-1, -1]
        W, M = drive.T @ drive / len(drive), np.eye(len(self.steps[0]))
        M[:-1, :-1].flat = np.linalg.solve(np.eye(W.size) - self.operator, W.ravel())
        return self.seen(M)

    def transient(self, steps, state=None):
        state = np.r_[np.zeros(len(self.steps[0]) - 1) if state is None else state, 1]
        M, found = np.outer(state, state), []
        for _ in range(steps + 1):
            found.append(self.seen(M))
            M = (self.steps @ M @ self.steps.mT).mean(axis=0)
        return np.array(found)
