"""A problem given by its Hessian."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from optlti.core.checks import Array, Entries
from optlti.problems import entries, rounding
from optlti.problems.base import Problem
from optlti.problems.entries import MatrixLike
from optlti.problems.matrix import MatrixProblem
from optlti.problems.preconditioned import Preconditioned, factor, from_hessian
from optlti.problems.products import Operator, prepare
from optlti.spectra.matrices.choose import choose
from optlti.spectra.matrices.eigen import NotDefinite
from optlti.spectra.matrices.sampled import Sampled


def quadratic(Q: MatrixLike, *, preconditioner: MatrixLike | str | None = None) -> Problem:
    """Return the problem of minimizing f(x) = ½ xᵀQx.

    Results are exact for an array, and for a sparse matrix whose Cholesky factor fits in memory.
    For a larger one, or an operator of over 5,000 rows, sums are seeded estimates with an error.

    Parameters
    ----------
    Q : array_like, sparse matrix, DataFrame or LinearOperator
        The Hessian: symmetric up to rounding, and positive definite. A DataFrame's index names
        the coordinates.
    preconditioner : "jacobi", array_like, sparse matrix or pandas object, optional
        A positive definite P, or its diagonal; "jacobi" is diag(Q)⁻¹. A method then steps along
        P∇f, and noise on the gradient passes through P. `m` and `L` are those of PQ, and every
        figure is in the coordinates of Q.

    Returns
    -------
    Problem

    See Also
    --------
    least_squares : The Hessian of a data set, with its samples.
    coupling : A matrix that is not symmetric.

    Examples
    --------
    >>> ol.quadratic([[2, 1], [1, 2]])
    quadratic(n=2, m=1, L=3)
    >>> from scipy import sparse
    >>> ol.quadratic(sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(9999, 9999)))
    quadratic(n=9999, m=9.8696e-08, L=4)
    """
    return with_ridge(Q, 0.0, preconditioner)


def with_ridge(
    Q: MatrixLike, ridge: float, preconditioner: MatrixLike | str | None = None
) -> Problem:
    """Return the problem whose Hessian is Q + ridge·I, where Q alone need not be definite."""
    if hasattr(Q, "is_directed"):
        raise TypeError("Q is a graph, not a matrix; pass it to `network`.")
    given = prepare("Q", Q, ridge) if isinstance(Q, LinearOperator) else Q
    if isinstance(given, Operator):
        if preconditioner is not None:
            raise ValueError("A preconditioner needs the entries of Q; give it as a matrix.")
        problem: Problem = MatrixProblem(Sampled(given, False), None)
        if problem.m <= rounding.resolution(given.eps) * given.typical:
            raise _singular_in_its_type(problem.m)
        return problem

    matrix, labels, eps = entries.read("Q", given)
    resolution = rounding.resolution(eps, matrix if isinstance(matrix, np.ndarray) else matrix.data)
    complaint = (
        "Q is not symmetric: {}. Use `coupling(Q)` for a matrix that is no Hessian, and "
        "`least_squares(A, b)` for the data of ½ ‖Ax − b‖²."
    )
    matrix = entries.symmetric(matrix, eps, complaint, of_graph=False)
    noise = resolution * abs(matrix.diagonal())
    if ridge:
        matrix = plus_diagonal(matrix, ridge)
    problem = from_hessian(matrix, factor(preconditioner, matrix, labels), labels)
    if problem.m <= noise.max() or (preconditioner is not None and noise.any()):
        # Rounding in an entry scales with its own row and column, so small units are no fault.
        try:
            choose(plus_diagonal(matrix, -noise), False)
        except NotDefinite:
            raise _singular_in_its_type(problem.m) from None
    return problem


def with_decay(problem: Problem, decay: float) -> Problem | None:
    """Return the problem with decay·‖x‖²/2 in f, in place of an earlier decay.

    That is None if the decay would only shift each eigenvalue, which a method can do itself.
    """
    plain = problem.decayed[1] if problem.decayed else problem
    for known in (problem, plain.last_decayed):
        if known is not None and known.decayed == (decay, plain):
            return known
    samples, R = plain.samples, None
    if isinstance(plain, Preconditioned):
        Q, R = plus_diagonal(plain.hessian, decay), plain.R
    elif samples is not None:
        Q = plus_diagonal(samples.hessian, decay)
    else:
        return None
    if samples is not None:
        samples = replace(samples, ridge=samples.ridge + decay, hessian=Q)
    result = from_hessian(Q, R, plain.labels, samples)
    result.decayed, plain.last_decayed = (decay, plain), result
    return result


def plus_diagonal(matrix: Entries, values: Array | float) -> Entries:
    """Return matrix + diag(values), as an array or in CSR."""
    values = np.full(matrix.shape[0], values)
    if isinstance(matrix, np.ndarray):
        return matrix + np.diag(values)
    return sparse.csr_array(matrix + sparse.diags_array(values))


def _singular_in_its_type(m: float) -> NotDefinite:
    return NotDefinite(
        "Q is not positive definite: it is singular to within the rounding of its type, which "
        f"could explain its smallest eigenvalue, {m:.3g}. Add a ridge term, Q + δI, or compute Q "
        "in float64. If its entries are exact, convert them to float64."
    )


def as_problem(problem: Problem | MatrixLike) -> Problem:
    """Return a problem as it is, and a bare matrix as its `quadratic`."""
    return problem if isinstance(problem, Problem) else quadratic(problem)
