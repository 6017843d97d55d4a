"""The variance under minibatch noise, against the Kronecker solve, iteration and products XᵀX."""

from functools import partial

import numpy as np
import scipy.linalg
from harness import report, timed

import optlti as ol

RIDGE, ALPHA, BETA = 0.01, 0.02, 0.9


def regression(count: int, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return correlated features, whose variances fall as a power law, and noisy targets."""
    random = np.random.default_rng(0)
    mixing = np.linalg.qr(random.standard_normal((n, n)))[0] / np.sqrt(np.arange(1, n + 1))[:, None]
    X = random.standard_normal((count, n)) @ mixing
    return X, X @ random.standard_normal(n) + random.standard_normal(count)


def from_the_data(X: np.ndarray, y: np.ndarray, size: int) -> float:
    problem = ol.least_squares(X, y, RIDGE)
    return ol.variance(ol.sgd(problem, ALPHA, BETA).with_minibatch(size))


def by_kronecker(X: np.ndarray, y: np.ndarray, size: int) -> float:
    """Solve vec M = E[A ⊗ A]·vec M + vec W for the state (x, x₋), without a test of stability."""
    (count, n), identity = X.shape, np.eye(X.shape[1])
    gram = X.T @ X / count
    best = np.linalg.solve(gram + RIDGE * identity, X.T @ y / count)
    newest = (1 + BETA) * identity - ALPHA * (gram + RIDGE * identity)
    A = np.block([[newest, -BETA * identity], [identity, 0 * identity]])
    centred = (X[:, :, None] * X[:, None] - gram).reshape(count, -1)
    fourth = (centred.T @ centred).reshape(n, n, n, n).swapaxes(1, 2) / count
    operator, W = np.kron(-A, A), np.zeros(A.shape)
    operator.reshape((2 * n,) * 4)[:n, :n, :n, :n] -= ALPHA**2 / size * fourth
    np.einsum("ii->i", operator)[:] += 1
    W[:n, :n] = ALPHA**2 / size * np.cov((X * (X @ best - y)[:, None]).T, bias=True)
    factors = scipy.linalg.lu_factor(operator.T, overwrite_a=True, check_finite=False)
    return np.trace(scipy.linalg.lu_solve(factors, W.ravel(), trans=1).reshape(A.shape)[:n, :n])


def by_leaps(X: np.ndarray, y: np.ndarray, size: int, steps: int) -> np.ndarray:
    system = ol.sgd(ol.least_squares(X, y, RIDGE), ALPHA).with_minibatch(size)
    return np.array(ol.variance_response(system, np.arange(steps + 1)).outputs)


def by_steps(X: np.ndarray, y: np.ndarray, size: int, steps: int) -> np.ndarray:
    """Iterate the covariance of plain SGD, in the eigenvectors of the Hessian."""
    lam, V = np.linalg.eigh(X.T @ X / len(X))
    Z, shrink = X @ V, 1 - ALPHA * (lam + RIDGE)
    errors = Z @ (Z.T @ y / len(Z) / (lam + RIDGE)) - y
    first, P, curve = np.cov((Z * errors[:, None]).T, bias=True), np.zeros(V.shape), [0.0]
    kept = np.outer(shrink, shrink) - ALPHA**2 / size * np.outer(lam, lam)
    for _ in range(steps):
        rows = Z * np.sqrt(np.vecdot(Z @ P, Z) / len(Z))[:, None]
        P = kept * P + ALPHA**2 / size * (first + rows.T @ rows)
        curve.append(np.trace(P))
    return np.array(curve)


def run() -> None:
    small = (*regression(500, 30), 4)
    ours, J = timed(partial(from_the_data, *small))
    peer, same = timed(partial(by_kronecker, *small), 3)
    note = f"an LU solve with E[A ⊗ A]; they differ by {abs(J / same - 1):.0e}"
    report("minibatch variance, 500 × 30", ours, peer, note)

    long = (*regression(600, 200), 4, 5000)
    ours, curve = timed(partial(by_leaps, *long), 3)
    peer, same = timed(partial(by_steps, *long), 1)
    note = f"every step; they differ by {abs(curve[1:] / same[1:] - 1).max():.0e}"
    report("minibatch variance curve, 600 × 200, 5,000 steps", ours, peer, note)

    X, y = regression(20_000, 500)
    ours, J = timed(partial(from_the_data, X, y, 4))
    product = timed(lambda: X.T @ X)[0]
    note = f"100 products XᵀX; J = {J:.6g} takes the time of {ours / product:.0f}"
    report("minibatch variance, 20,000 × 500", ours, 100 * product, note)


if __name__ == "__main__":
    run()
