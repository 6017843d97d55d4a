"""The eigenvalues of any square matrix."""

import numpy as np
import pytest

import optlti as ol


def test_a_low_rank_change_of_the_identity_repeats_one_eigenvalue():
    U, W = np.random.default_rng(1).normal(size=(2, 500, 5)) / 18
    modes = ol.coupling(np.eye(500) + U @ W.T).spectrum.modes()
    expected = np.r_[np.ones(495), 1 + np.linalg.eigvals(W.T @ U)]
    found = np.repeat(modes.values, modes.weights.astype(int))
    np.testing.assert_allclose(np.sort_complex(found), np.sort_complex(expected), rtol=1e-12)


def weakly_closed(n):
    """A chain whose last link is 1e-20, so that its eigenvalues lie on a circle round 1."""
    return np.eye(n) - np.eye(n, k=1) - 1e-20 * np.eye(n, k=1 - n)


@pytest.mark.parametrize("n", [30, 70])
def test_eigenvalues_that_floats_take_for_one_are_told_apart(n):
    values = ol.coupling(weakly_closed(n)).spectrum.modes().values
    np.testing.assert_allclose(abs(values - 1), np.full(n, 1e-20 ** (1 / n)), rtol=1e-12)


def test_too_many_of_them_are_refused():
    with pytest.raises(ValueError, match="Rounding decides"):
        ol.coupling(weakly_closed(320))
