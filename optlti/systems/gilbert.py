"""The least realization of a transfer matrix whose entries share poles only up to rounding.

Poles that rounding cannot tell apart form a cluster. As in Gilbert's realization, a simple one has
as many states as the rank of its residue. For any other, that is the Hankel matrix of its moments.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.numerics.exact import Polynomial
from optlti.numerics.poles import EPS

#: How far computing a transfer matrix may move a simple root, beside the fastest pole.
_MOVED = 1e-11

#: The share of a residue, or of a pole's own speed, that is no more than rounding.
SAME = 1e-7

#: A cluster is blurred if rounding is a larger share than this of the entries round it.
_BLURRED = 1e-4

_CIRCLE = np.exp(2j * np.pi * (np.arange(64) + 0.5) / 64)


@dataclass(frozen=True, eq=False)
class Entry:
    """One ratio of a transfer matrix, with the exact roots of its rounded coefficients."""

    place: tuple[int, int]
    gain: float
    monic: Array
    zeros: Array
    poles: Array

    @classmethod
    def of(cls, place: tuple[int, int], above: Polynomial, below: Polynomial) -> Self:
        """Return the entry of two exact polynomials."""
        monic = np.array((below / below.leading_coefficient()).coeffs()[::-1]).astype(float)
        gain = float(above.leading_coefficient() / below.leading_coefficient())
        return cls(place, gain, monic, *(exact.nearest(exact.roots(p)) for p in (above, below)))

    def __call__(self, x: Array) -> Array:
        above, below = (np.log(x[:, None] - roots).sum(1) for roots in (self.zeros, self.poles))
        return self.gain * np.exp(above - below)

    def blur(self, x: Array) -> Array:
        """Return the share of the denominator that is the rounding of its coefficients."""
        return EPS * np.polyval(abs(self.monic), abs(x)) / abs(x[..., None] - self.poles).prod(-1)

    def reach(self, fastest: float, continuous: bool) -> Array:
        """Return how far each pole may be from where it was before rounding."""
        steps = np.outer(abs(self.poles), np.geomspace(1e-15, 0.1, 57))
        is_blurred = self.blur(self.poles[:, None] + steps * (0.6 + 0.8j)) > 0.01
        speeds = abs(self.poles - (not continuous))
        reach = np.maximum((steps * is_blurred).max(axis=1), SAME * speeds + _MOVED * fastest)
        # Rounding scatters k integrators by its kth root, but hardly moves their polynomial.
        slowest = np.argsort(speeds)
        for k in range(2, len(speeds) + 1) if continuous else ():
            if (abs(np.poly(self.poles[slowest[:k]] / (fastest or 1))[1:]) < _MOVED).all():
                reach[slowest[:k]] = 2 * speeds[slowest[k - 1]] + _MOVED * fastest
        return reach


class Cluster:
    """The poles that a mask picks from each of some entries, which are one but for rounding."""

    def __init__(self, members: dict[Entry, Array], reach: Array, continuous: bool) -> None:
        poles = np.hstack([entry.poles[inside] for entry, inside in members.items()])
        centre = complex(poles.mean())
        spread, radius = abs(poles - centre).max(), (abs(poles - centre) + reach).max()
        self.is_real = abs(centre.imag) <= radius
        self.centre = centre = centre.real if self.is_real else centre
        self._depth = depth = max(int(inside.sum()) for inside in members.values())

        speed, zeros = abs(centre - (not continuous)), [abs(x.zeros - centre) for x in members]
        gaps = [abs(entry.poles[~inside] - centre) for entry, inside in members.items()]
        gaps += [gap[gap > radius] for gap in [np.array([speed]), *zeros * (depth > 1)]]
        #: The radius of a circle round it within which the entries have nothing else to show.
        self._span = span = min(np.hstack(gaps), default=2.0) / 2
        self.circle = centre + span * _CIRCLE
        blurs = (entry.blur(self.circle).max() for entry in members)
        self._blur = max(*blurs, spread / span * (depth == 1))
        # Beside z = 1, over two poles that blur are likelier a crowd than as many integrators.
        is_crowd = not continuous and depth > 2 and spread > 0 and speed < radius
        self.is_blurred = is_crowd or not self._blur < _BLURRED or spread > span / 2

        #: Each entry's poles here, less any zeros that plainly cancel them.
        self._orders = {
            entry: int(inside.sum() - (gap <= min(radius, _BLURRED * span)).sum())
            for (entry, inside), gap in zip(members.items(), zeros, strict=True)
        }

    @property
    def fewest(self) -> int:
        """The states that its most demanding entry takes, with the conjugates."""
        return max(0, *self._orders.values()) * (2 - self.is_real)

    def realization(self, entries: list[Entry], shape: tuple[int, int]) -> tuple[Array, ...]:
        """Return the least real A, B and C of its terms in a matrix with these entries."""
        depth, span = self._depth, self._span
        moments, sizes = np.zeros((2 * depth, *shape), complex), np.zeros(shape)
        for entry in entries:
            values = entry(self.circle) * span
            sizes[entry.place] = _BLURRED * abs(values).min()
            if self._orders.get(entry, 0) > 0:
                powers = _CIRCLE ** np.arange(1, 2 * depth + 1)[:, None]
                moments[:, *entry.place] = (powers * values).mean(axis=1)
        moments = moments.real if self.is_real else moments
        # The units of the signals drop out, but an entry that is all rounding stays small.
        sizes = np.maximum(sizes, abs(moments).max(axis=0))
        rows = sizes.max(axis=1, keepdims=True).clip(1e-300)
        columns = (sizes / rows).max(axis=0).clip(1e-300)
        moments = moments / rows / columns
        hankel, shifted = (
            np.block([[moments[i + j + k] for j in range(depth)] for i in range(depth)])
            for k in (0, 1)
        )
        U, values, V = np.linalg.svd(hankel)
        is_needed = values > (SAME + 100 * self._blur) * max(values[0], 1)
        rank = max(
            is_needed.sum(), min(self.fewest // (2 - self.is_real), np.count_nonzero(values))
        )
        U, V, root = U[:, :rank], V[:rank], np.sqrt(values[:rank])
        offset = span * (U.conj().T @ shifted @ V.conj().T) / np.outer(root, root)
        A = self.centre * np.eye(len(root)) + offset * (depth > 1)
        B, C = root[:, None] * V[:, : shape[1]] * columns, rows * U[: shape[0]] * root
        even = np.sqrt(abs(C).max(initial=1e-300) / abs(B).max(initial=1e-300))
        B, C = B * even, C / even
        if self.is_real:
            return A, B, C
        A = np.block([[A.real, -A.imag], [A.imag, A.real]])
        return A, np.vstack([B.real, B.imag]), 2 * np.hstack([C.real, -C.imag])


def clusters(entries: list[Entry], continuous: bool) -> list[Cluster]:
    """Return those of the upper half plane. Entries in no common row or column share nothing."""
    if not len(poles := np.hstack([[], *(entry.poles for entry in entries)])):
        return []
    owners = np.repeat(np.arange(len(entries)), [len(entry.poles) for entry in entries])
    reach = np.hstack([entry.reach(abs(poles).max(), continuous) for entry in entries])
    places = np.array([entry.place for entry in entries])[owners]
    is_linked = abs(poles[:, None] - poles) <= reach[:, None] + reach
    labels = connected_components(is_linked & (places[:, None] == places).any(axis=2))[1]
    found = []
    for inside in labels == np.unique(labels)[:, None]:
        members = {entries[k]: inside[owners == k] for k in np.unique(owners[inside])}
        found.append(Cluster(members, reach[inside], continuous))
    return [cluster for cluster in found if cluster.centre.imag >= 0]
