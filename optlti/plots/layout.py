"""Places for the nodes of a graph, as points of the complex plane."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from optlti.core.checks import Array
from optlti.core.progress import progress

#: The most pairs of a node and a pivot that one sweep visits.
_PAIRS = 250_000

_SWEEPS = 60


def by_stress(count: int, first: Array, second: Array) -> Array:
    """Return places whose distances follow the hops between the nodes; an edge is about 1 long.

    It starts from the pivot scaling of Brandes and Pich, and majorizes the stress of the edges and
    the pivots, as in Ortmann, Klimenta and Brandes, "A sparse stress model".
    """
    links = _connected(count, first, second)
    pivots, hops = _pivots(links, min(links.shape[0], max(_PAIRS // count, 12)))
    if hops.max() + 1 == hops.shape[1]:  # a path
        return hops[hops.max(axis=1).argmax(), :count] + 0j
    centred = hops**2 - (hops**2).mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    sizes, axes = np.linalg.eigh(centred @ centred.T)
    places = (centred.T @ axes[:, :-3:-1] / np.maximum(sizes[:-3:-1], 1e-6) ** 0.25) @ [1, 1j]
    apart = abs(places - places[pivots, None])
    places *= (apart * hops).sum() / (apart**2).sum()
    places += np.random.default_rng(0).normal(0, 0.1, (len(places), 2)) @ [1, 1j]  # parts twins
    places = _majorized(places, links, pivots, hops)[:count]
    places -= places.mean()
    return places * np.exp(-0.5j * np.angle((places**2).sum()))


def _connected(count: int, first: Array, second: Array) -> sparse.csr_array:
    """Return the links both ways, with one more node that ties the parts if there are several."""
    links = sparse.csr_array((np.ones(len(first)), (first, second)), shape=(count + 1,) * 2)
    roots = np.unique(csgraph.connected_components(links, directed=False)[1], return_index=True)[1]
    roots = roots[roots < count]
    links += sparse.csr_array((np.ones(len(roots)), (roots, 0 * roots + count)), shape=links.shape)
    size = count + (len(roots) > 1 or count == 1)
    return sparse.csr_array((links + links.T)[:size, :size] > 0, dtype=float)


def _pivots(links: sparse.csr_array, count: int) -> tuple[Array, Array]:
    """Return nodes that each lie farthest from those before, and the hops from each to all."""
    pivots, hops = np.zeros(count, dtype=int), np.empty((count, links.shape[0]))
    nearest = np.full(links.shape[0], np.inf)
    for index in range(count):
        pivots[index] = nearest.argmax()
        hops[index] = csgraph.dijkstra(links, indices=pivots[index], unweighted=True)
        np.minimum(nearest, hops[index], out=nearest)
    return pivots, hops


def _majorized(places: Array, links: sparse.csr_array, pivots: Array, hops: Array) -> Array:
    """Move each node to the mean of where its neighbours and the pivots would have it."""
    stands_for = np.bincount(hops.argmin(axis=0), minlength=len(pivots))[:, None]
    weights = ((hops > 1) * np.minimum(stands_for, hops) / np.maximum(hops, 1) ** 2).astype("f")
    pulls, total = (weights * hops).astype("f"), weights.sum(axis=0) + links.sum(axis=1)
    ends = np.column_stack(sparse.triu(links).nonzero())
    signs, starts = np.tile([1.0, -1.0], len(ends)), np.arange(0, ends.size + 1, 2)
    incidence = sparse.csr_array((signs, ends.ravel(), starts), (len(ends), len(places)), "F")
    places = places.astype("F")
    for _ in progress(range(_SWEEPS * int(np.clip(_PAIRS // hops.size, 1, 5))), "layout"):
        far, near = places - places[pivots, None], incidence @ places
        moves = (far * (pulls / (abs(far) + 1e-9) - weights)).sum(axis=0)
        moves += incidence.T @ (near * (1 / (abs(near) + 1e-9) - 1))
        places += 0.9 * moves / total
    return places.astype(complex)


def of_torus(sides: Sequence[int], first: Array, second: Array) -> tuple[Array, Array]:
    """Return a ring as a circle and any other torus as a grid, or as its slices side by side.

    With the places comes the step in which each edge sets out, which differs from the way to its
    other end where it wraps round or leaves its slice.
    """
    if len(sides) == 1:
        places = sides[0] / (2 * np.pi) * 1j * np.exp(-2j * np.pi * np.arange(sides[0]) / sides[0])
        return places, places[second] - places[first]
    digits = np.array(np.unravel_index(np.arange(np.prod(sides)), sides))
    slices, (height, width) = np.prod(sides[:-2], dtype=int), sides[-2:]
    abreast = max(1, round((slices * (height + 1) / (width + 1)) ** 0.5 + 0.3))
    row, column = np.divmod(np.arange(digits.shape[1]) // (height * width), abreast)
    places = digits[-1] + column * (width + 1) - 1j * (digits[-2] + row * (height + 1))
    moves = digits[:, second] - digits[:, first]
    slants = np.exp(0.5j * np.pi * np.arange(1, len(sides) - 1) / (len(sides) - 1))
    return places, np.r_[slants, -1j, 1] @ np.where(abs(moves) > 1, -np.sign(moves), moves)
