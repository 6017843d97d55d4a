"""Two small facts about matrices that several packages need."""

from graphlib import TopologicalSorter

import numpy as np

from optlti.core.checks import Array


def triangular_order(count: int, links: Array) -> list[int]:
    """Return an order of 0 … count − 1 in which i comes before j for each link (i, j).

    It goes depth first, so that in a tree all those that lead to a node come just before it.
    """
    sorter = TopologicalSorter[int]({node: [] for node in range(count)})
    for first, second in links[links[:, 0] != links[:, 1]].tolist():
        sorter.add(first, second)
    sorter.prepare()
    ready, order = list[int](), list[int]()
    while ready := ready + list(sorter.get_ready()):
        order.append(ready.pop())
        sorter.done(order[-1])
    return order[::-1]


def symmetric_root(factor: Array) -> Array:
    """Return (FFᵀ)^½ by turning the square F, so that a row of small entries keeps its digits."""
    left, _, right = np.linalg.svd(factor)
    return factor @ (left @ right).T
