"""The least realization of a transfer matrix whose entries share poles only up to rounding.

Poles that rounding cannot tell apart form a cluster. As in Gilbert's realization, a simple one has
as many states as the rank of its residue. For any other, that is the Hankel matrix of its moments.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.numerics.exact import Polynomial
from optlti.numerics.poles import EPS

#: How far rounding may move a simple pole, beside each of the two figures of a `Scale`.
_MOVED, _HIDDEN = 1e-11, 1e-13

#: The share of a residue, or of a pole's own speed, that is no more than rounding.
_SAME = 1e-7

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

    def reach(self, scale: "Scale", continuous: bool) -> Array:
        """Return how far each pole may be from where it was before rounding."""
        steps = np.outer(abs(self.poles), np.geomspace(1e-15, 0.1, 57))
        is_blurred = self.blur(self.poles[:, None] + steps * (0.6 + 0.8j)) > 0.01
        speeds = abs(self.poles - (not continuous))
        reach = np.maximum((steps * is_blurred).max(axis=1), _SAME * speeds + scale.moved(1))
        if len(found := scale.at_origin(self.poles)):
            reach[found] = 2 * abs(self.poles[found]).max() + scale.moved(1)
        return reach

    def is_scattered(self, scale: "Scale") -> bool:
        """Return whether a continuous entry seems to have integrators, mixed up with slow poles."""
        others = np.delete(self.poles, scale.at_origin(self.poles)) / max(scale.fastest, 1)
        slow = others[np.argsort(abs(others))][: (abs(others) < 0.1).sum()]
        return bool((abs(slow.cumsum()) < abs(slow) / 2).any() and abs(slow).prod() < 1e-9)


class Scale(NamedTuple):
    """The fastest pole, and the size of A that the zeros or the unit of time suggest."""

    fastest: float
    size: float

    @classmethod
    def of(cls, entries: list[Entry]) -> Self:
        """Far larger zeros are the rounding of leading coefficients."""
        fastest = max((abs(entry.poles).max(initial=0) for entry in entries), default=0.0)
        zeros, least = abs(np.hstack([[], *(entry.zeros for entry in entries)])), max(fastest, 1)
        return cls(fastest, zeros.max(initial=least, where=zeros < 1e3 * least))

    def moved(self, power: int) -> float:
        """Return how far computing a transfer matrix may move the product of so many poles."""
        return max(_MOVED * self.fastest**power, _HIDDEN * self.size**power)

    def at_origin(self, roots: Array) -> Array:
        """Return the places of those that are zero but for rounding: integrators, or delays.

        It scatters k of them by its kth root, but hardly moves their polynomial. The next root
        carries the error of each coefficient over to the one before.
        """
        slowest = np.argsort(abs(roots))
        speeds = np.r_[abs(roots[slowest]), np.inf]
        for k in range(len(roots), 0, -1):
            carried, sizes = 0.0, abs(np.poly(roots[slowest[:k]]))
            for power in range(k, 0, -1):
                if not sizes[power] <= max(self.moved(power), 3 * carried):
                    break
                carried = sizes[power] / speeds[k] if speeds[k] > 10 * speeds[k - 1] else 0.0
            else:
                return slowest[:k]
        return slowest[:0]


class Cluster:
    """The poles that a mask picks from each of some entries, which are one but for rounding."""

    def __init__(
        self, members: dict[Entry, Array], reach: Array, scale: Scale, continuous: bool
    ) -> None:
        poles = np.hstack([entry.poles[inside] for entry, inside in members.items()])
        centre = complex(poles.mean())
        spread, radius = abs(poles - centre).max(), (abs(poles - centre) + reach).max()
        self.is_real = abs(centre.imag) <= radius
        self.centre = centre = centre.real if self.is_real else centre
        self._depth = depth = max(int(inside.sum()) for inside in members.values())

        speed, zeros = abs(centre - (not continuous)), [abs(x.zeros - centre) for x in members]
        for entry, gap in zip(members, zeros, strict=True):  # zeros scatter there too
            gap[scale.at_origin(entry.zeros)] *= abs(centre) > radius
        gaps = [abs(entry.poles[~inside] - centre) for entry, inside in members.items()]
        gaps += [gap[gap > radius] for gap in [np.array([speed]), *zeros * (depth > 1)]]
        #: The radius of a circle round it within which the entries have nothing else to show.
        self._span = span = min(np.hstack([*gaps, 2 * scale.size])) / 2
        self.circle = centre + span * _CIRCLE
        blurs = (entry.blur(self.circle).max() for entry in members)
        self._blur = max(*blurs, spread / span * (depth == 1))
        # Beside z = 1, slow poles that blur have a polynomial that integrators do not have.
        slow = members.items() if not continuous and speed < radius and depth > 1 else ()
        shapes = (abs(np.poly((x.poles[k] - 1) / span)[1:]).max() for x, k in slow)
        is_crowd = max(shapes, default=0) > 1e3 * self._blur
        self.is_blurred = is_crowd or not self._blur < _BLURRED or spread > span / 2

        #: Each entry's poles here, less any zeros that plainly cancel them.
        self._orders = {
            entry: int(inside.sum() - (gap <= min(radius, _BLURRED * span)).sum())
            for (entry, inside), gap in zip(members.items(), zeros, strict=True)
        }
        self._fewest = max(0, *self._orders.values())

    @property
    def fewest(self) -> int:
        """The states that its most demanding entry takes, with the conjugates."""
        return self._fewest * (2 - self.is_real)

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
        rows, columns = units(sizes)
        moments = moments / rows / columns
        hankel, shifted = (
            np.block([[moments[i + j + k] for j in range(depth)] for i in range(depth)])
            for k in (0, 1)
        )
        U, values, V = np.linalg.svd(hankel)
        is_needed = values > (_SAME + 100 * self._blur) * max(values[0], 1)
        rank = (is_needed | (values > 0) & (np.arange(len(values)) < self._fewest)).sum()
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


def units(sizes: Array) -> tuple[Array, Array]:
    """Return a column and a row that scale the largest of each row and each column to 1."""
    rows = sizes.max(axis=1, keepdims=True).clip(1e-150)
    return rows, (sizes / rows).max(axis=0).clip(1e-150)


def clusters(entries: list[Entry], scale: Scale, continuous: bool) -> list[Cluster]:
    """Return those of the upper half plane. Entries in no common row or column share nothing."""
    if not len(poles := np.hstack([[], *(entry.poles for entry in entries)])):
        return []
    owners = np.repeat(np.arange(len(entries)), [len(entry.poles) for entry in entries])
    reach = np.hstack([entry.reach(scale, continuous) for entry in entries])
    places = np.array([entry.place for entry in entries])[owners]
    is_linked = abs(poles[:, None] - poles) <= reach[:, None] + reach
    labels = connected_components(is_linked & (places[:, None] == places).any(axis=2))[1]
    found = []
    for inside in labels == np.unique(labels)[:, None]:
        members = {entries[k]: inside[owners == k] for k in np.unique(owners[inside])}
        found.append(Cluster(members, reach[inside], scale, continuous))
    return [cluster for cluster in found if cluster.centre.imag >= 0]
