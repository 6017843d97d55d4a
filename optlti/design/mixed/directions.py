"""The peak gain where the modes mix, between a few directions of the input and of the output.

That is a lower bound. It has the true value and slope wherever the directions hold the singular
vectors of the peak, so a search that adds those at each proposal converges in a few rounds.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from optlti.core.checks import Array
from optlti.design.mixed.by_frequency import coefficients, on_axis
from optlti.design.mixed.crests import CRESTS, Gains
from optlti.design.mixed.leading import leading_norms
from optlti.design.stability import roots
from optlti.numerics import pairs
from optlti.numerics.krylov import largest_eigenvalues, start_vector
from optlti.systems.system import System

#: The most directions that are kept, the latest ones.
_DIRECTIONS = 24

#: The resonances that are looked at for a peak that the directions miss.
_SUSPECTS = 24

#: Directions that come this close to a gain have found its crest, in at most so many lessons.
_CLOSE, _LESSONS = 3e-3, 8


class Directions(Gains):
    """The response leftᴴ·diag(h)·right of the members that are wired like the `first`."""

    def __init__(self, first: System) -> None:
        super().__init__()
        wiring = first.wiring
        general = [side.coordinates for side in wiring.normal if side.power is None]
        self._values = values = general[0][0].values
        self._weights = first.form.weighted(*wiring.normal).weight.root(values)
        self._right, self._left = (
            side.coordinates[1] if side.power is None else np.eye(len(values))
            for side in wiring.normal
        )
        self._lengths = np.prod([np.linalg.norm(x, axis=1) for _, x in general], 0)
        self._sizes = self._weights * self._lengths
        #: Pairs of directions, each with the mode that it is most along.
        self._known: list[tuple[Array, Array, int]] = []
        order = np.argsort(np.where(values.imag >= 0, values.real, np.nan))
        last = (values.imag >= 0).sum() - 1
        for k in {*order[[0, 1, last - 1, last]].tolist(), int(values.imag.argmax())}:
            self._known.append((self._left[k].conj(), self._right[k].conj(), k))
        self._project()

    def _project(self) -> None:
        self._known = self._known[-_DIRECTIONS:]
        outputs, inputs, modes = map(np.array, zip(*self._known, strict=True))
        left, right = (
            pairs.applied(side, np.linalg.qr(x.T).Q)
            for side, x in ((self._left, outputs), (self._right, inputs))
        )
        self._table = (left.conj()[:, :, None] * right[:, None]).reshape(len(left), -1)
        self._shape, self._marked = (left.shape[1], right.shape[1]), np.unique(self._values[modes])

    def _responses(self, table: Array, nu: Array) -> Array:
        """Return h, with a row for each ν."""
        p0, p1, N0, N1 = on_axis(table, nu)[..., None]
        above = (N0 + N1 * self._values if N1.any() else N0) * self._weights
        return above / (p0 + p1 * self._values)

    def _reduced(self, table: Array, nu: Array) -> Array:
        H = pairs.applied(self._table.T, self._responses(table, nu.ravel()).T).T
        return np.linalg.svd(H.reshape(-1, *self._shape), compute_uv=False)[:, 0].reshape(nu.shape)

    def _suspects(self, table: Array, lowest: float) -> Array:
        """Return the ν of the modes that resonate most, well apart and above the `lowest`."""
        poles = roots(table[0] + self._values[:, None] * table[1])
        nearest = np.take_along_axis(poles, (poles.real / abs(poles)).argmax(1)[:, None], 1)[:, 0]
        p0, p1, N0, N1 = on_axis(table, nu := nearest.imag)
        heights = self._sizes * abs((N0 + N1 * self._values) / (p0 + p1 * self._values))
        heights = np.where(abs(nu) > lowest, heights, 0)
        chosen: list[float] = []
        while len(chosen) < _SUSPECTS and heights.max() > 0:
            chosen.append(place := abs(nu[heights.argmax()]))
            heights[abs(abs(nu) - place) <= -nearest.real / 4] = 0
        return np.array(chosen)

    def _true(self, table: Array, nu: Array) -> Array:
        return pairs.gains(self._left, self._responses(table, nu).T[..., None, None], self._right)

    @cached_property
    def _products(self) -> tuple[Array, Array, float]:
        """The factors of GᴴG between the responses, for sides of size 1, and that unit."""
        units = [abs(side).max() or 1 for side in (self._left, self._right)]
        left, right = self._left / units[0], self._right / units[1]
        return right, left @ left.conj().T, math.prod(units)

    def _leading(self, table: Array, nu: Array, level: float) -> Array:
        """Return the true gains that are the highest, or near a `level`, and less for the rest."""
        if min(self._left.shape[1], self._right.shape[1]) < pairs.WIDE or not level > 0:
            return self._true(table, nu)
        right, gram, unit = self._products
        h, back = self._responses(table, nu).T * (unit / level), right.T

        def maps(which: Array) -> Callable[[Array], Array]:
            def product(X: Array) -> Array:
                y = pairs.applied(gram, h[:, which] * pairs.applied(right, X.T))
                return pairs.applied(back, h[:, which] * y.conj()).conj().T

            return product

        start = start_vector(right.shape[1])[:, 0] + 0j
        return level * leading_norms(maps, start, np.zeros(len(nu), int), np.ones(1), True)

    def _take(self, table: Array, nu: Array, true: Array, ends: Array) -> None:
        """Learn the directions of the highest of these true gains."""
        for k in np.argsort(true)[-2 - CRESTS :]:
            self._add(self._responses(table, nu[k, None])[0] / true[k])
            self._remember(nu[k], ends)
        self._project()

    def learn(self, system: System, nu: float | None = None) -> bool:
        table = coefficients(system.form.loop)
        places, seen = self._crests(table)
        ends = places[:2]
        places = (
            np.r_[places, self._suspects(table, ends[0])] if nu is None else np.clip([nu], *ends)
        )
        true = self._true(table, places)
        is_missed = (true > self._reduced(table, places) * (1 + 1e-10)) & (true > 0.9 * seen.max())
        self._take(table, places[is_missed], true[is_missed], ends)
        return bool(true.max() > seen.max() * (1 + 1e-9))

    def peak(self, system: System) -> float:
        table = coefficients(system.form.loop)
        for lesson in range(_LESSONS):
            places, seen = self._crests(table)
            ends, top = places[:2], seen.max()
            places = np.r_[places, self._suspects(table, ends[0])]
            if not top > 1e-10 * (abs(self._responses(table, places)) @ self._lengths).max():
                break  # the modes cancel
            true = self._leading(table, places, top)
            # At first, a gain that comes near the top may be the flank of a higher crest.
            floor = top if lesson > 1 else np.maximum(self._reduced(table, places), 0.95 * top)
            if not len(missed := np.flatnonzero(true > floor * (1 + _CLOSE))):
                return float(max(true.max(), top))
            best = missed[np.argsort(true[missed])[-2:]]
            self._take(table, places[best], true[best], ends)
        return math.nan

    def _add(self, h: Array) -> None:
        def forward(x: Array) -> Array:
            return pairs.applied(self._left.T, (h[:, None] * pairs.applied(self._right, x)).conj())

        def squared(_: Array, x: Array) -> Array:
            back = h[:, None] * pairs.applied(self._left, forward(x).conj()).conj()
            return pairs.applied(self._right.T, back).conj()

        vectors, size = list[Array](), self._right.shape[1]
        largest_eigenvalues(squared, 1, size, 80, vectors=vectors)
        x = vectors[0][:, None]
        mode = int(abs(h * self._sizes * pairs.applied(self._right, x)[:, 0]).argmax())
        self._known.append((forward(x)[:, 0].conj(), x[:, 0], mode))
