"""The peak gain where the modes mix, between a few directions of the input and of the output.

That is a lower bound. It has the true value and slope wherever the directions hold the singular
vectors of the peak, so a search that adds those at each proposal converges in a few rounds.
"""

import numpy as np

from optlti.core.checks import Array
from optlti.design.mixed.by_frequency import coefficients, on_axis
from optlti.design.mixed.crests import CRESTS, Gains
from optlti.design.stability import roots
from optlti.numerics import pairs
from optlti.numerics.krylov import largest_eigenvalues
from optlti.systems.system import System

#: The most directions that are kept, the latest ones.
_DIRECTIONS = 24

#: The resonances that are looked at for a peak that the directions miss.
_SUSPECTS = 24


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
        self._sizes = self._weights * np.prod([np.linalg.norm(x, axis=1) for _, x in general], 0)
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

    def learn(self, system: System, nu: float | None = None) -> bool:
        table = coefficients(system.form.loop)
        places, seen = self._crests(table)
        ends = places[:2]
        if nu is None:
            poles = roots(table[0] + self._values[:, None] * table[1])
            nearest = abs(
                np.take_along_axis(poles, (poles.real / abs(poles)).argmax(1)[:, None], 1).imag
            )
            p0, p1, N0, N1 = on_axis(table, nearest[:, 0])
            heights = self._sizes * abs((N0 + N1 * self._values) / (p0 + p1 * self._values))
            suspects = np.unique(nearest[np.argsort(-heights)[:_SUSPECTS]].astype(np.float32))
            places = np.r_[places, suspects[suspects > ends[0]]]
        else:
            places = np.clip([nu], *ends)
        h = self._responses(table, places)
        true = pairs.gains(self._left, h.T[..., None, None], self._right)
        is_missed = (true > self._reduced(table, places) * (1 + 1e-10)) & (true > 0.9 * seen.max())
        missed = np.flatnonzero(is_missed)
        for k in missed[np.argsort(true[missed])[-2 - CRESTS :]]:
            self._add(h[k] / true[k])
            self._remember(places[k], ends)
        self._project()
        return bool(true.max() > seen.max() * (1 + 1e-9))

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
