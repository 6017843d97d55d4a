"""Schur forms by nodes, and sparse factors in a kept order, against dense algebra."""

import control as ct
import numpy as np
import pytest
from oracles import draws
from scipy import linalg, sparse

import optlti as ol
from optlti.numerics.by_nodes import Nodes
from optlti.numerics.sparse_lu import Factoring

s, N = ct.tf("s"), 40

LOOPS = [
    lambda M: ol.multi_agent(1 / (s**2 + 3 * s), M, 1 + s),
    lambda M: ol.multi_agent(1 / (1e4 * s) ** 2, M, 1 + 3e4 * s),
    lambda M: ol.multi_agent((s + 2) / (s**2 + s / 100 + 1), M, 1 + s / 3),  # not affine in M
    lambda M: ol.momentum(M, 0.1, 0.9).with_delay(2),
]


def closed(build, M):
    loop = build(ol.coupling(np.eye(2))).form.loop
    A = loop.round_each(M[None])[0, : loop.order, :, : loop.order].reshape(loop.order * N, -1)
    return Nodes(M, loop.round_each, loop.order), A, loop.continuous


@pytest.mark.parametrize("build", LOOPS)
@pytest.mark.parametrize("seed", draws(2))
def test_it_is_a_schur_form_of_the_loop(build, seed):
    rng = np.random.default_rng(seed)
    M, scale = 2 * np.eye(N) + rng.normal(size=(N, N)) / 6, 2.0 ** rng.integers(-20, 20, N)
    plain, even, continuous = closed(build, M)
    own = linalg.matrix_balance(even, permute=False, separate=True)[1][0][::N]
    nodes, A, _ = closed(build, M * scale[:, None] / scale)
    form = nodes.form(A, continuous, np.kron(own, scale))
    (T,), (basis,), (inverse,) = form.T, form.basis, form.inverse
    assert not np.tril(T, -2).any() and not (T.diagonal(-1)[1:] * T.diagonal(-1)[:-1]).any()
    assert abs(inverse @ basis - np.eye(len(A))).max() < 1e-13
    assert abs(inverse @ A @ basis - T).max() < 1e-13 * abs(T).max()
    (turned,) = (form := form.in_complex()).T
    assert abs(form.inverse[0] @ A @ form.basis[0] - turned).max() < 1e-13 * abs(T).max()
    assert plain.form(even, continuous, np.kron(own, np.ones(N))) is not None


def test_units_that_are_no_product_are_declined():
    nodes, A, _ = closed(LOOPS[0], np.eye(N) - np.eye(N, k=1))
    assert nodes.form(A, True, np.r_[np.ones(N), 2.0 ** np.arange(N)]) is None


def test_a_loop_that_is_the_remainder_of_large_terms_is_declined():
    M = 2**30 * np.eye(N) + np.random.default_rng(0).integers(-3, 4, (N, N))

    def round_each(X):
        A = np.kron([[0, 1], [2**30, -1]], np.eye(N)) - np.kron([[0, 0], [1, 0]], X[0])
        return A.reshape(1, 2, N, 2, N)

    assert (
        Nodes(M, round_each, 2).form(round_each(M[None]).reshape(2 * N, -1), True, np.ones(2 * N))
        is None
    )


@pytest.mark.parametrize("seed", draws(2))
def test_factors_in_a_kept_order(seed):
    rng, factoring = np.random.default_rng(seed), Factoring(N)
    M = sparse.random_array((N, N), density=0.1, rng=rng) + 2 * sparse.eye_array(N, k=1)
    M += 2 * sparse.eye_array(N, k=1 - N)
    for shifts in ([1e-9j], [1e-9j, 50j], [51j, 2e-9j, 52j], [0.3 + 1j], [0.3 + 1j]):
        X = sparse.block_diag([M + z * sparse.eye_array(N) for z in shifts], "csr")
        factors, b = factoring(X), rng.normal(size=(X.shape[0], 2))
        assert X @ factors.solve(b) == pytest.approx(b, abs=1e-10)
        assert X.conj().T @ factors.solve(b, True) == pytest.approx(b, abs=1e-10)
