"""Pick the cheapest exact way to treat a symmetric matrix, and estimate only if there is none."""

import numpy as np
from scipy import sparse

from optlti.spectra.listed import Listed
from optlti.spectra.matrices import eigen, ordering
from optlti.spectra.matrices.factored import Factored
from optlti.spectra.matrices.matrix import LISTABLE, MAX_DENSE, Dense, Matrix
from optlti.spectra.matrices.sampled import Sampled

#: Up to this many rows, dense eigenvalues are quicker than a few sparse factorizations.
_SMALL = 400

#: A matrix with at most this share of nonzero entries is treated as sparse, however it is stored.
_SPARSE = 0.05


def choose(Q: eigen.Entries, is_network: bool, gram: eigen.Gram | None = None) -> Listed | Matrix:
    """Return the spectrum of a clean symmetric array or CSR matrix."""
    n, diagonal = Q.shape[0], Q.diagonal()
    if diagonal.min() <= 0:
        eigen.refuse(Q, is_network)
    is_sparse = not isinstance(Q, np.ndarray)
    nonzeros = np.count_nonzero(Q) if isinstance(Q, np.ndarray) else Q.nnz
    if nonzeros == n:
        return Listed(np.array(diagonal))
    if n > (_SMALL if is_sparse else LISTABLE) and (nonzeros <= _SPARSE * n * n or n > MAX_DENSE):
        Q = sparse.csr_array(Q)
        Q.indices, Q.indptr = sparse.safely_cast_index_arrays(Q)
        if (plan := ordering.plan(Q)) is not None:
            return Factored(Q, is_network, plan)
        if n > MAX_DENSE:
            return Sampled(Q, is_network)
    return Dense(eigen.dense(Q), is_network, gram)
