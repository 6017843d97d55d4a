"""The parts of a plain model that have nothing to do with each other."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from optlti.core.checks import Array
from optlti.systems.blocks import Blocks
from optlti.systems.rounded import key_of
from optlti.systems.stored import stored_block


def split(block: Blocks, states_only: bool = False) -> list[Blocks]:
    """Return the distinct independent parts of one block, each weighted by its count.

    Parts share no state, input or output; with `states_only`, B, C and D are left out.
    """
    n = block.order
    if n <= 2 or block.A[0, 0].all() or (not states_only and block.B[0].all(axis=0).any()):
        return [block]
    matrix = block.matrices[0, :n, :n] if states_only else block.matrices[0]
    # The nodes of the graph are the states, then the inputs, then the outputs.
    width = matrix.shape[1]
    row_nodes = np.r_[:n, width : width + len(matrix) - n]
    links = np.zeros((width + len(matrix) - n,) * 2, dtype=bool)
    links[row_nodes, :width] = matrix != 0
    count, owner = connected_components(links, directed=False)
    if count == 1:
        return [block]
    parts: dict[object, tuple[Array, int, int]] = {}
    for part in range(count):
        rows, columns = owner[row_nodes] == part, owner[:width] == part
        order, piece = int(rows[:n].sum()), matrix[np.ix_(rows, columns)]
        if states_only or order < min(piece.shape):
            key = order, key_of(piece)
            parts[key] = piece, order, parts[key][2] + 1 if key in parts else 1
    return [stored_block(S, order, block.continuous, seen) for S, order, seen in parts.values()]
