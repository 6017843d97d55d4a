"""Problems that are given by their data."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from batches import regression
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import optlti as ol

X, y = (np.rint(10 * part) for part in regression(0, 12))
TABLE = pd.DataFrame(X, index=list("abcdefghijkl"), columns=["u", "v", "w"])


@pytest.mark.parametrize(
    ("data", "targets"),
    [
        (X, y),
        (X.tolist(), y.tolist()),
        (X.astype(np.int8), y[:, None]),
        (np.asfortranarray(X, np.float32), y.astype(int)),
        (sparse.lil_matrix(X), y),
        (sparse.csc_array(X.astype(np.int8)), pd.Series(y)),
        (TABLE, pd.Series(y, TABLE.index)[::-1]),
        (TABLE.astype(pd.SparseDtype(float, 0)), pd.Series(y, TABLE.index)[::-1].to_frame()),
        (TABLE.astype("Int64"), pd.Series([*y, 7], [*TABLE.index, "more"])),
    ],
)
def test_data_as_users_have_them(data, targets):
    problem = ol.least_squares(data, targets, ridge=2)
    stacked = np.vstack([X, np.sqrt(2 * len(X)) * np.eye(3)])
    np.testing.assert_allclose(problem.matrix(), stacked.T @ stacked / len(X))
    np.testing.assert_allclose(problem.minimizer, np.linalg.lstsq(stacked, np.r_[y, 0, 0, 0])[0])
    assert list(problem.labels) == list(getattr(data, "columns", range(3)))


def test_the_data_are_copied():
    data, targets = X.copy(), y.copy()
    problem = ol.least_squares(data, targets)
    data[:], targets[:] = 0, 0
    np.testing.assert_allclose(problem.minimizer, np.linalg.lstsq(X, y)[0])


def test_the_minimizer_keeps_digits_that_the_normal_equations_lose():
    t = np.linspace(0, 1, 40)
    problem = ol.least_squares(np.vander(t, 8), np.vander(t, 8).sum(axis=1))
    assert problem.kappa > 1e9
    np.testing.assert_allclose(problem.minimizer, 1, rtol=1e-10)


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
@pytest.mark.parametrize("preconditioner", [None, "jacobi"])
@pytest.mark.parametrize(("units", "decay"), [(1, 0), (1, 1e-13), (1e4, 0)])
def test_nearly_collinear_features_keep_their_digits(store, preconditioner, units, decay):
    data = np.vander(np.linspace(0, 1, 30), 9) * np.geomspace(1, units, 9)
    problem = ol.least_squares(store(data), np.ones(30), preconditioner=preconditioner)
    lr, scales = 1 / problem.L, (data**2).mean(axis=0) ** (-0.5 * bool(preconditioner))
    with mpmath.workdps(60):
        F, R = mpmath.matrix(data.tolist()), mpmath.diag(scales.tolist())
        H = R * (F.T * F / 30 + decay * mpmath.eye(9)) * R
        values, V = mpmath.eigsy(H)
        # The covariance of R⁻¹x, in whose update the gradient's noise is lr·Rw.
        forcing, rates = V.T * R * R * V * lr**2, [1 - lr * value for value in values]
        Y = mpmath.matrix(
            [[forcing[i, j] / (1 - rates[i] * rates[j]) for j in range(9)] for i in range(9)]
        )
        expected = np.array((R * V * Y * V.T * R).tolist(), dtype=float).diagonal()
    method = ol.sgd(problem, lr, weight_decay=decay, noise="gradient")
    assert problem.kappa > 1e11 and method.problem.m == pytest.approx(float(values[0]), 1e-9, 0)
    np.testing.assert_allclose(ol.covariance(method, diagonal=True), expected, rtol=1e-9)


def test_a_start_is_a_point_and_not_an_offset():
    problem = ol.least_squares(X, y, preconditioner="jacobi")
    method, start = ol.heavy_ball(problem), np.array([[0.0, 0, 0], [1, 2, 3]])
    centred = method.on(ol.quadratic(X.T @ X / len(X), preconditioner="jacobi"))
    expected = ol.hump(centred, start=start - problem.minimizer)
    assert ol.hump(method, start=start) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((X, y[1:]), "one target for each"),
        ((X, np.c_[y, y]), "one target for each"),
        ((X[:2], y[:2]), "2 samples of 3 features.*ridge"),
        ((np.c_[X, X[:, 0] + X[:, 1]], y), "linearly dependent.*ridge"),
        ((TABLE.assign(v=0), y), "Column 'v' of X is zero"),
        ((TABLE, pd.Series(y)), "index of y"),
        ((TABLE.rename(columns={"u": "v"}), y), "same name"),
        ((TABLE.assign(v="text"), y), "real numbers"),
        ((X, y * np.nan), "y holds NaN"),
        ((X, y, -1), "zero or more"),
        ((np.empty((0, 3)), []), "a row for each sample"),
        ((aslinearoperator(X), y), "rows of X"),
        ((np.ones((2, 20_000)), [1, 2], 1), "past the limit"),
    ],
)
def test_refusals(arguments, words):
    with pytest.raises((ValueError, TypeError), match=words):
        ol.least_squares(*arguments)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("misfit", "ridge"), [(1e-7, 0), (1e-10, 0), (1e-12, 0), (0, 1e-17)])
def test_tiny_residuals_keep_their_digits(form, misfit, ridge):
    random, units = np.random.default_rng(0), np.array([1e-3, 1, 1e3])
    X = random.normal(size=(12, 3)) * units
    y = X @ (random.normal(size=3) / units) + misfit * random.normal(size=12)
    with mpmath.workdps(60):
        A, b = mpmath.matrix(X), mpmath.matrix(y)
        best = mpmath.lu_solve(A.T * A / 12 + ridge * mpmath.eye(3), A.T * b / 12)
        expected = np.array(list(A * best - b), float)
    found = ol.least_squares(form(X), y, ridge).samples.residuals
    np.testing.assert_allclose(found, expected, 0, 1e-9 * abs(expected).max())
