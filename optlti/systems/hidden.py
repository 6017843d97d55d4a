"""Removal of the unstable modes that an input cannot reach or an output cannot see."""

import numpy as np
import scipy.linalg
from slycot import tb01id

from optlti.core.checks import Array
from optlti.numerics.poles import EPS
from optlti.numerics.triangular import balanced
from optlti.systems.blocks import Blocks
from optlti.systems.handover import unit
from optlti.systems.rounded import CORRECTABLE, MAX_EXACT_ORDER
from optlti.systems.stored import stored_block


def visible(block: Blocks) -> Blocks:
    """Return a block with the same transfer function, which is stable if that function is.

    A pole μ is hidden if [A − μI; C] or [A − μI, B] loses rank up to rounding, as the average of
    a consensus protocol does when C projects it out.
    """
    # Rounding may have moved a hidden pole from the boundary to just inside it.
    while block.order and not (block.stable and block.placed.sensitivity < CORRECTABLE):
        A, B, C, gain, speed = _scaled(block)
        if block.poles.growth < -1e-9 * speed:  # it keeps the mean of a cluster that it scatters
            break
        pole = block.sharp_poles() if block.order <= MAX_EXACT_ORDER else block.poles
        slowest = pole.values[0, pole.logs.real.argmax()] / speed
        # Rounding may split a double real pole into a complex pair, so the real part goes first.
        shifts = dict.fromkeys((slowest.real, slowest)) if block.is_real else (slowest,)
        trials = (((A, C, mu), (A.conj().T, B.conj().T, mu.conjugate())) for mu in shifts)
        found = (_complement(*trial) for both in trials for trial in both)
        kept = next((basis for basis in found if basis is not None), None)
        if kept is None:
            break
        onto = kept.conj().T
        # Entries that are only the rounding of this step are dropped.
        A, B, C = (
            np.where(abs(part) > 16 * EPS * abs(whole).max(), part, 0)
            for part, whole in ((onto @ A @ kept, A), (onto @ B, B), (C @ kept, C))
        )
        matrix = np.block([[speed * A, speed * B], [gain * C, block.D[0]]])
        block = stored_block(matrix, kept.shape[1], block.continuous, block.weights[0])
    return block


def _scaled(block: Blocks) -> tuple[Array, Array, Array, float, float]:
    """Return balanced A/speed, B and C of size one, the gain that they lack, and the speed."""
    A = block.A[0]
    speed = (
        2.0 ** np.frexp(abs(balanced(A, block.placed.units)).max())[1] if block.continuous else 1.0
    )
    (B, drive), (C, view) = unit(block.B[0]), unit(block.C[0])
    scale = tb01id(block.order, B.shape[1], len(C), 0.0, abs(A) / speed, abs(B), abs(C))[-1]
    scale = 2.0 ** np.round(np.log2(scale))
    A = balanced(A / speed, scale)
    (B, more_drive), (C, more_view) = unit(B / scale[:, None]), unit(C * scale)
    return A, B, C, float(drive / speed * more_drive * view * more_view), speed


def _complement(A: Array, C: Array, pole: complex) -> Array | None:
    """Return an orthonormal basis of all but the directions of `pole` that C cannot see."""
    identity = np.eye(len(A))
    # Rounding is relative to each entry, so a row or a column of small entries counts in full.
    sizes = np.vstack([abs(A) + abs(pole) * identity, abs(C)])
    rows = _largest(sizes, axis=1)
    columns = _largest(sizes / rows, axis=0)
    stacked = np.vstack([A - pole * identity, C]) / rows / columns
    _, singular, directions = np.linalg.svd(stacked, full_matrices=False)
    hidden = directions[singular <= 100 * len(A) * EPS] / columns
    hidden /= np.linalg.norm(hidden, axis=1, keepdims=True)
    if not len(hidden):
        return None
    if np.isrealobj(A):  # the conjugate pole goes too
        hidden = np.vstack([hidden.real, hidden.imag])
    return scipy.linalg.null_space(hidden, rcond=1e-8)


def _largest(sizes: Array, axis: int) -> Array:
    largest = sizes.max(axis=axis, keepdims=True)
    return np.where(largest > 0, largest, 1)
