"""The arguments of `with_noise` and `with_output`, read into steps that suit any problem."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from optlti.core import checks
from optlti.core.checks import Array, Entries
from optlti.numerics.poles import EPS
from optlti.numerics.structure import symmetric_root
from optlti.problems import entries, labels, rounding
from optlti.problems.entries import MatrixLike
from optlti.spectra.matrices.eigen import dense

Labels: TypeAlias = Hashable | Iterable[Hashable]
Names: TypeAlias = Sequence[Hashable] | None

#: The largest entry of B or C, and its reciprocal the smallest that may be the largest.
MAX_GAIN = 1e40


@dataclass(frozen=True, eq=False)
class Step:
    """New signals from the present ones: `scale` times `matrix`, which has a row for each of those.

    Attributes
    ----------
    name : str
        The argument that it came from; "edges" has no matrix of its own.
    rows : sequence or None
        The labels of the signals that count; by default all, in their order.
    matrix : array or None
        Without one, the signals are kept as they are.
    columns : sequence or None
        The labels of the new signals.
    """

    name: str
    rows: Sequence[Hashable] | None = None
    matrix: Entries | None = None
    columns: Sequence[Hashable] | None = None
    scale: float = 1.0

    def is_like(self, other: "Step") -> bool:
        """Return whether another step has the same labels and the same entries."""
        ours, theirs = ((x.name, x.rows, x.columns, x.scale, type(x.matrix)) for x in (self, other))
        A, B = self.matrix, other.matrix
        if ours != theirs or A is None or B is None:
            return ours == theirs
        return A.shape == B.shape and not (
            (A != B).any() if isinstance(A, np.ndarray) else (A != B).nnz
        )


def of_noise(
    B: MatrixLike | str | None, nodes: Names, covariance: MatrixLike | Mapping | None
) -> tuple[Step, ...]:
    """Return the steps for the noise Bw, at these nodes, where w has this covariance."""
    if B is None and nodes is None and covariance is None:
        raise TypeError('Say what the noise is: a matrix B, "edges", nodes= or covariance=.')
    steps = _of_side("B", B, nodes)
    return steps if covariance is None else (*steps, _of_covariance(covariance))


def of_output(C: MatrixLike | str | None, nodes: Names) -> tuple[Step, ...]:
    """Return the steps for the output Cz, or for that at these nodes."""
    if C is None and nodes is None:
        raise TypeError('Say what the output is: a matrix C, "edges" or nodes=.')
    return _of_side("C", C, nodes)


def chosen(nodes: Labels | None, known: Callable[[], Sequence[Hashable]]) -> Names:
    """Return the labels in `nodes=`; a dict of numbers is refused, since they would be lost."""
    if isinstance(nodes, dict) and all(isinstance(x, Real) for x in nodes.values()):
        raise TypeError(
            "nodes= takes labels, and would drop the numbers in this dict. Give `list(nodes)`, or "
            "the dict as covariance= for a variance at each node."
        )
    return None if nodes is None else labels.listed("nodes", nodes, known)


def described(steps: Sequence[Step]) -> str:
    """Return a few words for a table."""
    words = {
        "edges": "on edges",
        "covariance": "of a given covariance",
        "B": "through B",
        "C": "through C",
    }

    def at(nodes: Sequence[Hashable]) -> str:
        return f"at {', '.join(map(str, nodes))}" if len(nodes) <= 3 else f"at {len(nodes):,} nodes"

    return ", ".join(words.get(step.name) or at(step.rows or ()) for step in steps)


def _of_side(name: str, matrix: Any, nodes: Names) -> tuple[Step, ...]:
    if matrix is not None and nodes is not None:
        raise TypeError(f"Give {name} or nodes=, not both; a second call can add the other.")
    if nodes is not None:
        return (Step("nodes", nodes),)
    if isinstance(matrix, str):
        return (Step(checks.option(name, matrix, ["edges"])),)
    if matrix is None:
        return ()
    rows, columns, values = _table(name, matrix)
    if values.ndim == 0:
        return (Step(name, scale=float(values)),)
    if values.ndim == 1:
        return (Step(name, rows, values[:, None]),)
    return (
        Step(name, rows, values, columns) if name == "B" else Step(name, columns, values.T, rows),
    )


def _table(name: str, value: Any) -> tuple[Names, Names, Entries]:
    """Return the labels of the rows and of the columns, where it has them, and a clean copy."""
    rows = columns = None
    if isinstance(value, Mapping) and not sparse.issparse(value):
        rows, value = labels.listed(name, list(value)), list(value.values())
    elif hasattr(value, "loc"):
        rows = labels.listed(f"The index of {name}", value.index)
        if value.ndim == 2:
            columns = labels.listed(f"The columns of {name}", value.columns)
    if sparse.issparse(value) and value.ndim == 2:
        values = entries.sparse_copy(name, value)
    else:
        values = checks.real_array(name, value.toarray() if sparse.issparse(value) else value)
    if values.ndim > 2 or 0 in values.shape:
        raise ValueError(f"{name} has shape {values.shape}; give a matrix or a vector.")
    limit = MAX_GAIN ** (1 + (name == "covariance"))
    if (largest := abs(values).max()) and not 1 / limit <= largest <= limit:
        raise ValueError(
            f"{name} has entries of size {largest:g}, past the limits of {1 / limit:g} and "
            f"{limit:g}. Give it in other units."
        )
    return rows, columns, values


def _of_covariance(covariance: Any) -> Step:
    """Return its symmetric square root, so that each input stays with its node."""
    name = "covariance"
    rows, columns, W = _table(name, covariance)
    if W.ndim == 2 and min(W.shape) == 1:
        rows, W = rows if W.shape[1] == 1 else columns, np.ravel(_dense(W))
    elif W.ndim == 2:
        if set(rows or ()) != set(columns or ()) and columns != list(range(W.shape[1])):
            raise ValueError("The index and the columns of covariance must hold the same labels.")
        W, rows, eps = entries.read(name, covariance)
        W = entries.symmetric(W, eps, "covariance is not symmetric: {}.", of_graph=False)
        if (W != 0).sum() > np.count_nonzero(W.diagonal()):
            return Step(name, rows, _root(_dense(W), eps))
        W = W.diagonal()
    if W.min() < 0:
        raise ValueError(f"covariance holds the negative variance {W.min():g}; give zero or more.")
    if not W.ndim:
        return Step(name, scale=float(np.sqrt(W)))
    return Step(name, rows, sparse.diags_array(np.sqrt(W), format="csr"))


def _dense(W: Entries) -> Array:
    checks.fits("The square root of covariance", 4 * W.shape[0] * W.shape[1], "Give a factor as B.")
    return dense(W)


def _root(W: Array, eps: float) -> Array:
    """Take the root through the correlations, since the variances may be in unlike units."""
    sizes = np.sqrt(abs(W.diagonal())) + (W.diagonal() == 0) * np.sqrt(EPS * abs(W).max())
    values, vectors = np.linalg.eigh(W / sizes / sizes[:, None])
    if values[0] < -max(rounding.tolerance(W, eps) / 10, 16 * EPS) * values[-1]:
        raise ValueError(
            f"covariance is indefinite: it has the eigenvalue {np.linalg.eigvalsh(W)[0]:.3g}. Give "
            "a positive semidefinite matrix, or a factor of one as B."
        )
    factor = sizes[:, None] * vectors * np.sqrt(np.where(values > 16 * EPS * values[-1], values, 0))
    return symmetric_root(factor)
