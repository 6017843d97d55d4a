"""A loop round a large, sparse M without good eigenvectors, as that loop round a small matrix.

With one feedback signal, each response is a function of M whose poles lie on the Nyquist curve of
−1/G. A `span` holds all of those, in a few dozen matrices.
"""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from weakref import WeakKeyDictionary

import numpy as np
from scipy import linalg, sparse

from optlti.core.checks import MAX_DENSE_ENTRIES, Array
from optlti.numerics import frequency
from optlti.numerics.large_norms import LARGE
from optlti.numerics.poles import TRUSTED
from optlti.numerics.powers import Powers
from optlti.numerics.rational_krylov import PROBES, Span, span
from optlti.numerics.sparse_gain import is_sparse, product_with
from optlti.numerics.two_way import along_chain
from optlti.problems.unsymmetric import Unsymmetric
from optlti.spectra.matrices.eigen import dense
from optlti.spectra.matrices.unsymmetric import deviations
from optlti.systems.blocks import Blocks
from optlti.systems.form import Form
from optlti.systems.lone import Lone
from optlti.systems.realization import frame
from optlti.systems.rounded import CORRECTABLE
from optlti.systems.sparse_realization import grounded
from optlti.systems.whole import closed_round
from optlti.systems.wiring import Wiring

#: The most matrices of a span, and the most resonances that it is tried on.
_MOST, _RESONANCES = 128, 400

#: The span of a state takes hundreds of megabytes, so only one system keeps its block.
_LATEST: WeakKeyDictionary[Wiring, tuple[Blocks | None, float]] = WeakKeyDictionary()


def suits(form: Form, wiring: Wiring) -> bool:
    """Return whether a stable system is worth the trial."""
    problem = wiring.problem
    return (
        isinstance(problem, Unsymmetric)
        and form.order * problem.n >= LARGE
        and form.loop.is_siso
        and not problem.is_normal
        and problem.similarity is None
        and is_sparse(problem.sparse_matrix())
        and form.stable
    )


def response_block(form: Form, wiring: Wiring) -> Blocks | None:
    """Return a small block whose responses have the Frobenius norms of the whole."""
    M, B, C = grounded(wiring).from_narrow_side()
    if (B := dense(B)).shape[1] > 1.2 * len(B):
        B = np.asarray(np.linalg.qr(B.T, mode="r")).T
    if (spans := _spans(form, M, B)) is None:
        return None
    trial, block = (_closed(form, one, _factor(product_with(C), one.X)) for one in spans)
    if not (trial and block):
        return None
    # A residual may point anywhere, so it is amplified as the random columns are.
    anywhere, J = (np.trace(one.covariance()[0]) for one in (trial, block))
    error = spans[1].residual * linalg.norm(B.ravel()) * math.sqrt(anywhere / PROBES)
    return block if error < 3 * TRUSTED * math.sqrt(J) < math.inf else None


def state_block(form: Form, wiring: Wiring, level: float) -> Blocks | None:
    """Return the whole state's block, if its powers are accurate enough for norms of this level."""
    if (known := _LATEST.get(wiring)) is None:
        _LATEST.clear()
        known = _LATEST[wiring] = _state_block(form, wiring)
    block, error = known
    return block if level >= 1 or error < 30 * TRUSTED * level else None


def _state_block(form: Form, wiring: Wiring) -> tuple[Blocks | None, float]:
    """Return that block, and how far the residual moves its powers."""
    problem, order, (M, _, _, into, out, _) = wiring.problem, form.order, grounded(wiring)
    A = (
        frame(form, problem, problem.basis)
        .closed[:order, :, :order]
        .reshape(order * M.shape[0], -1)
    )
    if along_chain(A) is not None:  # its powers are bands, whose largest singular values crowd
        return None, math.inf
    spans = _spans(form, M, np.eye(problem.n) if into is None else dense(into))
    if spans is None or not (small := _closed(form, found := spans[1], np.eye(len(found.H)))):
        return None, math.inf
    if out is not None:
        product = product_with(out - out[:1])
        for k in range(len(found.H)):
            found.X[:, k] = deviations(product(found.X[:, k].T)).T
    block = Lone(A[None], len(A), form.continuous)
    block.spanned = small.schur, found
    powers = Powers(small.schur, np.eye(small.order), np.kron(np.eye(order), found.start))
    times = np.r_[0, 2.0 ** np.arange(-8, 4)] / -small.poles.growth[0]
    states = np.hstack(list(powers.at(times if form.continuous else np.ceil(times))))
    return block, found.residual * float(np.linalg.norm(states, axis=(2, 3)).max())


def _spans(form: Form, M: sparse.csr_array, B: Array) -> tuple[Span, Span] | None:
    """Return the span of a few random columns, which shows soon if there is one, and that of B."""
    poles = form.blocks(form.spectrum.modes()).poles.half_plane()[0].ravel()
    nu = frequency.dense_grid(poles, 200, 5)[:-1]
    # In the half plane, since polynomials in z cancel beside the crowded poles of fast sampling.
    above, below = ([float(c[power]) for c in form.loop.routh] for power in (0, 1))

    def curve(share: float) -> Array:
        x = 1j * (nu[:-1] + share * np.diff(nu))
        with np.errstate(all="ignore"):
            return -np.polyval(above, x) / np.polyval(below, x)

    most = min(_MOST, len(B) // 3, MAX_DENSE_ENTRIES // B.size)
    if len(nu) > 5 * _RESONANCES or most < 8 or not (np.isfinite(curve(1)).all() and B.any()):
        return None
    trial = span(M, np.random.default_rng(1).standard_normal((len(B), PROBES)), curve, most)
    found = trial and span(M, B, curve, min(most, len(trial.H) + 12))
    return (trial, found) if trial and found else None


def _factor(C: Callable[[Array], Array], X: Array) -> Array:
    """Return R with ‖R·c‖ = ‖C·Σ cₖXₖ‖, to the last digit of each term."""

    def images() -> Iterator[Array]:
        for run in np.array_split(X, -(-len(X) // 4)):
            yield C(run.transpose(2, 0, 1).reshape(X.shape[2], -1)).reshape(-1, X.shape[1])

    values, vectors = np.linalg.eigh(sum(Y.T @ Y for Y in images()))
    if values[0] > 1e-3 * values[-1] > 1e-250:
        return (vectors * np.sqrt(values)).T
    return reduce(lambda R, Y: np.linalg.qr(np.vstack([R, Y]), mode="r"), images(), 0 * vectors)


def _closed(form: Form, found: Span, C: Array) -> Blocks | None:
    """Return the loop round H, if that is plainly stable."""
    block = closed_round(form, found.H, found.start, C, None)
    return block if block.sensitivity[0] < CORRECTABLE and block.stable[0] else None
