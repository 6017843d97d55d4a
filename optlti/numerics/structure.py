"""Small facts about matrices that several packages need."""

import numpy as np

from optlti.core.checks import Array


def triangular_order(count: int, links: Array) -> list[int]:
    """Return an order of 0 … count − 1 in which i comes before j for each link (i, j).

    It goes depth first, so that in a tree all those that lead to a node come just before it. The
    links form no cycle. `graphlib` would take seconds on a dense triangle.
    """
    second, first = np.divmod(np.unique(links[links[:, 0] != links[:, 1]] @ np.r_[1, count]), count)
    starts, waiting = np.searchsorted(second, range(count + 1)), np.bincount(first, minlength=count)
    ready, order = np.flatnonzero(waiting == 0).tolist(), list[int]()
    while ready:
        order.append(node := ready.pop())
        waiting[before := first[starts[node] : starts[node + 1]]] -= 1
        ready += before[waiting[before] == 0].tolist()
    return order[::-1]


def paths(M: Array) -> Array:
    """Mark the entries of each of a batch of matrices that some power of it may fill."""
    found, before = M != 0, 0
    while before < (before := int(np.count_nonzero(found))) < found.size:
        steps = found.astype(np.float32)
        found |= steps @ steps > 0
    return found


def symmetric_root(factor: Array) -> Array:
    """Return (FFᵀ)^½ by turning the square F, so that a row of small entries keeps its digits."""
    left, _, right = np.linalg.svd(factor)
    return factor @ (left @ right).T
