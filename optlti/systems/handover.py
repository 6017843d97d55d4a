"""Blocks as the models that python-control and SLICOT get."""

from collections.abc import Iterator
from dataclasses import dataclass

import control as ct
import numpy as np
import scipy.linalg

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics.triangular import balanced
from optlti.systems.blocks import Blocks

#: python-control simulates an assembly of up to this many states, for this many steps in all.
ASSEMBLED_STATES, MAX_SIMULATED = 256, 20_000


@dataclass(frozen=True, eq=False)
class Conditioned:
    """Blocks G that stand for others, H(s) = gain·G(s/speed), and which a toolbox gets right.

    A continuous G that stands for a discrete H is its image in the half plane.
    """

    blocks: Blocks
    gains: Array
    speeds: Array
    trusted: Array

    def __iter__(self) -> Iterator[tuple[int, ct.StateSpace]]:
        """Yield the index and the model of each trusted block."""
        for index in progress(np.flatnonzero(self.trusted).tolist(), "blocks"):
            yield index, statespace(self.blocks, index)


def statespace(blocks: Blocks, index: int) -> ct.StateSpace:
    """Return one block for python-control."""
    return _model(blocks, blocks.A[index], blocks.B[index], blocks.C[index], blocks.D[index])


def assembled(blocks: Blocks, chosen: Array) -> Iterator[tuple[Array, ct.StateSpace]]:
    """Yield runs of the blocks at these indices, and each run as one system.

    Its blocks share the inputs, and have outputs of their own. Their D is left out. A
    continuous one is balanced, as its exponential needs.
    """
    units = blocks.scales if blocks.continuous else np.ones((len(blocks), blocks.order))
    A, B, C = balanced(blocks.A, units), blocks.B / units[..., None], blocks.C * units[:, None]
    run = max(1, ASSEMBLED_STATES // blocks.order)
    for part in (chosen[start : start + run] for start in range(0, len(chosen), run)):
        moves, seen = (scipy.linalg.block_diag(*matrices[part]) for matrices in (A, C))
        yield part, _model(blocks, moves, np.vstack(list(B[part])), seen, 0)


def _model(blocks: Blocks, A: Array, B: Array, C: Array, D: Array | int) -> ct.StateSpace:
    if not B.size:  # states alone; python-control needs a signal on either side
        B, C, D = np.zeros((len(A), 1)), np.zeros((1, len(A))), 0
    dt = 0 if blocks.continuous else True
    return ct.StateSpace(A, B, C, D, dt, name="block", remove_useless_states=False)


def conditioned(blocks: Blocks, feedthrough: bool) -> Conditioned:
    """Return stable blocks in the form that suits a toolbox norm best.

    With `feedthrough` it has their gain at each frequency, and else the H2 norm of all but D.
    SLICOT's tolerances are absolute, so it must not see the user's units.
    """
    if (exactly := blocks.images(feedthrough)) is not None:
        return Conditioned(*exactly, blocks.suits(exactly[0], feedthrough))
    if blocks.modes is not None:  # their own Schur forms may be complex
        plain = Blocks(blocks.matrices, blocks.order, blocks.continuous)
        plain.tolerance = blocks.tolerance
        return conditioned(plain, feedthrough)
    form, n = blocks.floats, blocks.order
    T = form.T
    speeds = 2.0 ** np.frexp(abs(T).max(axis=(1, 2)))[1] if blocks.continuous else np.ones(len(T))
    (B, drive), (C, view) = unit(form.inverse @ blocks.B), unit(blocks.C @ form.basis)
    if B.shape[-1] > n and not feedthrough:  # the same BBᵀ, as `control.gram` needs it
        B = np.asarray(np.linalg.qr(B.mT, mode="r")).mT
    with np.errstate(all="ignore"):
        gains = drive / speeds * view
        D = blocks.D / gains[:, None, None] if feedthrough else np.zeros((C @ B).shape)
    scaled = Blocks(np.block([[T / speeds[:, None, None], B], [C, D]]), n, blocks.continuous)
    fits = np.isfinite(gains) & np.isfinite(D).all(axis=(1, 2))
    return Conditioned(scaled, gains, speeds, fits & blocks.suits(scaled, feedthrough))


def unit(matrices: Array) -> tuple[Array, Array]:
    """Return matrices scaled to a largest entry of one, and their sizes."""
    sizes = abs(matrices).max(axis=(-2, -1), initial=0)
    sizes = sizes + (sizes == 0)
    return matrices / sizes[..., None, None], sizes
