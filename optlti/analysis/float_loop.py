"""The crossovers of a plain loop in floating point, with a bound on their error."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from optlti.analysis.crossings import crossings, estimates, imaginary_part, log_gain
from optlti.analysis.loop_gain import LoopGain, Sweep, graded
from optlti.core.checks import Array
from optlti.numerics.crests import zoom
from optlti.numerics.exact import Exact
from optlti.numerics.frequency import radians
from optlti.numerics.placement import doubted_inverse, placed
from optlti.numerics.poles import EPS, Poles
from optlti.spectra.listed import Listed
from optlti.spectra.search import Maximum
from optlti.systems.blocks import Blocks
from optlti.systems.stored import Stored, stored_block

#: The decades beyond the poles at which G is looked at too.
_BEYOND = 10.0 ** np.array([1, 2, 3, 4, 6, 8, 10, 12, 16, 24, 48])

#: The most times that a peak is raised to a higher crest.
_ROUNDS = 50


class FloatLoop:
    """A plain loop of any order. Its figures raise `error` to the relative error that they have."""

    def __init__(self, block: Stored, name: str) -> None:
        self.block, self.name, self.continuous = block, name, block.continuous
        self.order, self.spectrum, self.error = block.order, Listed(np.ones(1)), 0.0
        #: The same for the ends of the stable ranges, which may be gains of any size.
        self.range_error = 0.0
        self._closed: dict[float, Blocks] = {}
        self._placements: dict[float, tuple[Poles, float]] = {}
        self._crossovers: list[tuple[float, float, int]] | None = None

    @cached_property
    def gain(self) -> LoopGain:
        """G on the stability boundary."""
        return LoopGain(graded(self.block))

    @property
    def feedthrough(self) -> float:
        """G at infinity."""
        return float(self.block.D[0, 0, 0])

    def _note_error(self, errors: Array | float) -> None:
        self.error = max(self.error, float(np.nan_to_num(errors, nan=np.inf).max(initial=0)))

    # The closed loop

    def _parts(self, lam: float) -> tuple[Array, Array, Array, float]:
        """Return A, B, C and D of 1/(1 + λG) − ½."""
        G, direct = self.gain, 1 / (1 + lam * self.feedthrough)
        C = -lam * direct * G.C
        return G.A + np.outer(G.B, C), G.B * direct, C, direct - 0.5

    def closed(self, lam: float) -> Blocks:
        """Return 1/(1 + λG) − ½ as a block."""
        if lam not in self._closed:
            A, B, C, D = self._parts(lam)
            matrix = np.vstack([np.column_stack([A, B]), np.append(C, D)])
            self._closed[lam] = stored_block(matrix, self.order, self.continuous)
        return self._closed[lam]

    def poles(self, lam: float) -> Poles:
        """Return the closed loop's poles, which at λ = 0 are those of G."""
        if lam and 1 + lam * self.feedthrough == 0:  # the poles that stay finite are its limit
            lam *= 1 - 1e-9
        return (self.closed(lam) if lam else self.block).poles[0]

    def sharp_poles(self, lam: float) -> Poles:
        """Return the same where rounding scatters them, if the block knows how to."""
        try:
            return (self.closed(lam) if lam else self.block).sharp_poles()[0]
        except ValueError:
            return self.poles(lam)

    def _placed(self, lam: float) -> tuple[Poles, float]:
        """Return the closed loop's poles, and how many are unstable."""
        if lam not in self._placements:
            (A, _, C, _), integrates = self._parts(lam), bool(np.isinf(self._ends.errors[0]))
            self._placements[lam] = placed(A, np.outer(self.gain.B, C), self.continuous, integrates)
        return self._placements[lam]

    def _counted(self, edges: Array, counts: Array, sign: int) -> Array:
        """Shift `counts` to fit the poles at a λ of this sign that is clear of `edges`."""
        G, failures = self.gain, []
        with np.errstate(all="ignore"):
            natural = G.size / abs(G.B).max() / abs(G.C).max()
            for scale in (1, natural / 16, natural * 16) if 0 < natural < 1e300 else (1,):
                trials = sign * scale * 1.07 ** np.arange(32)
                lam = trials[abs(edges[:, None] / trials - 1).min(axis=0, initial=1e-6).argmax()]
                count = self._placed(float(lam))[1] if 1 + lam * self.feedthrough else math.inf
                if math.isfinite(count):
                    return counts + count - counts[np.searchsorted(edges, lam) - 1]
                failures.append(count)
        return counts + sum(failures)

    # Frequencies

    def in_half_plane(self, poles: Poles) -> Array:
        """Return those poles that have a frequency: not the ones at ν = 0 or ν = ∞."""
        with np.errstate(all="ignore"):
            w = poles.half_plane()[0]
        floor = 1e3 * EPS * (self.gain.size if self.continuous else 1)
        kept = (abs(w) > floor) & (self.continuous | (abs(w) < 1 / floor))
        if self.continuous and (slow := ~kept & (abs(w) > 1e-200)).any():  # it may be no rounding
            kept[slow] = np.isfinite(self.gain.refined(abs(w[slow]) / 2.1).errors)
        w = w[kept]
        return w if len(w) else np.array([-(self.gain.size if self.continuous else 0) or -1.0]) + 0j

    def _grid(self, poles: Poles) -> tuple[Sweep, Sweep]:
        """Return G evenly over the decades of these poles, and also at and far beyond them."""
        w = self.in_half_plane(poles)
        low, high = abs(w).min() / 2.1, abs(w).max() * 2.3
        even = np.geomspace(low, high, 4 + int(3 * math.log10(high / low)))
        w = w[w.imag > abs(w.real)]
        undamped = w.imag[abs(w.real) < 1e-9 * w.imag]
        beside = np.outer(undamped, 1 + np.array([-1e-5, -1e-8, 1e-8, 1e-5])).ravel()
        nu = np.concatenate([even, w.imag, beside, low / _BEYOND, min(high, 1e250) * _BEYOND])
        points = self.gain.rough(nu)
        grid = points[: len(even)]
        if (lost := np.isinf(grid.errors)).any():
            grid[lost] = self.gain.refined(even[lost])
        return grid, grid.merged(points)

    @cached_property
    def _closed_grid(self) -> tuple[Sweep, Sweep]:
        return self._grid(self._placed(1.0)[0])

    def _samples(
        self, grids: tuple[Sweep, Sweep], parts: tuple[Array, Array, Array, float], real: bool,
        score: Callable[[Sweep], Array],
    ) -> Sweep:  # fmt: skip
        """Return G at frequencies that separate the zeros of a part of the system `parts`."""
        with np.errstate(all="ignore"):
            scores = np.nan_to_num(score(grids[0]), posinf=0)
        near = estimates(parts, self.continuous, real, grids[0].nu, scores)
        return grids[1].merged(self.gain.rough(near) if len(near) else grids[0])

    @cached_property
    def _ends(self) -> Sweep:
        """G at ν = 0 and at ν = ∞. What only rounding keeps from ±1, or from a pole, is that."""
        nu = np.array([0, np.inf])
        ends = Sweep(nu, np.full(2, complex(self.feedthrough)), np.zeros(2))
        finite = np.arange(1 if self.continuous else 2)
        ends[finite] = self.gain.refined(nu[finite])
        if not self.continuous and abs(self.gain.poles.values - 1).min() < 1e-10:
            ends.errors[0] = np.inf
        values = ends.values.real
        values = np.where(abs(abs(values) - 1) <= 4 * EPS, np.sign(values), values)
        return Sweep(nu, np.where(np.isinf(ends.errors), np.inf, values), ends.errors)

    def ends(self, lam: Exact) -> tuple[float, float]:
        """Return λG at the lowest and at the highest frequency."""
        low, high = self._ends.values.tolist()
        return low * float(lam), high * float(lam)

    def crossovers(self, lam: Exact) -> list[tuple[float, float, int]]:
        """Return (ω, phase of −G, 1 if it falls or else −1) where a stable loop has |G| = 1."""
        if self._crossovers is None:
            self._crossovers = self._unit_gains()
        return self._crossovers

    def _unit_gains(self) -> list[tuple[float, float, int]]:
        def score(grid: Sweep) -> Array:
            half = 1 / (1 + grid.values) - 0.5
            return abs(half.real) / (1 + abs(half)) ** 2 * np.isfinite(grid.errors)

        samples = self._samples(self._closed_grid, self._parts(1), True, score)
        found = crossings(self.gain, log_gain, samples)
        sides = np.sign(abs(self._ends.values) - 1)
        if len(found.undecided) or (sides * [found.first, found.last] < 0).any():
            self._note_error(math.inf)
        nu, phases = found.points.nu, np.angle(-found.points.values)
        omega = radians(nu, self.continuous)
        errors, lags = found.points.errors, phases % (2 * np.pi)
        if len(nu):
            with np.errstate(all="ignore"):
                least, first = abs(phases).argmin(), (lags / omega).argmin()
                self._note_error(errors[least] / abs(phases[least]))
                self._note_error(errors[first] / lags[first] + found.blur[first])
                self._note_error(errors * 1e-4)
        return list(zip(omega.tolist(), phases.tolist(), (-found.directions).tolist(), strict=True))

    def peak_sensitivity(self) -> Maximum:
        """Return ‖S − ½‖∞: zoom in on the crests, until a test just above them finds no more."""

        def heights(_: Array, nu: Array) -> Array:
            G = self.gain.values(nu.ravel()).reshape(nu.shape)
            return _half_sensitivity(Sweep(nu, G, np.where(np.isfinite(G), 0, np.inf)))[0]

        at, nu = self._ends, self._closed_grid[1].nu
        for _ in range(_ROUNDS):
            (rough,), where = zoom(heights, nu[None])
            at = at.merged(self.gain.refined(where))
            values, errors = _half_sensitivity(at)
            if not (peak := float(values.max())):
                return Maximum(0.0)
            self._note_error((min(rough, peak) / rough - 1) ** 2 if rough else 0)
            if not len(higher := self._above(peak * (1 + 1e-10))):
                break
            at = at.merged(higher)
            nu = np.sort(np.outer(higher.nu, [0.5, 1, 2]).ravel())
        self._note_error(errors[values.argmax()] / peak + (math.inf if len(higher) else 0))
        return Maximum(peak)

    def _above(self, level: float) -> Sweep:
        """Return G where |S − ½| exceeds `level`.

        The two are equal on the circle through G = −λ and −1/λ, which 1/(1 + λG) makes a line.
        """
        lam = (2 * level - 1) / (2 * level + 1)
        A, B, _, _ = self._parts(lam)
        parts = A, B, self.gain.C, (lam + self.feedthrough) * (level + 0.5) ** 2 / (2 * level)
        samples = self._samples(
            self._closed_grid, parts, True,
            lambda at: abs(_half_sensitivity(at)[0] - level) * np.isfinite(at.errors),
        )  # fmt: skip
        values, errors = _half_sensitivity(samples)
        if (unsure := (abs(values - level) <= errors) | np.isinf(samples.errors)).any():
            samples[unsure] = self.gain.refined(samples.nu[unsure])
            values, errors = _half_sensitivity(samples)
        return samples[values - errors > level]

    # Ranges of gain

    @cached_property
    def _edges(self) -> tuple[Array, Array, Array, bool]:
        """Each λ at which poles cross the boundary, how many more leave than return, its error.

        The last item says whether G has a pole on the boundary, so that some cross at λ = 0.
        """
        G = self.gain
        grid, parts = self._grid(G.poles), (G.A, G.B, G.C, G.D)
        samples = self._samples(grid, parts, False, lambda at: abs(at.values.imag) / at.errors)
        found, ends = crossings(G, imaginary_part, samples), self._ends
        values = np.r_[found.points.values.real, ends.values]
        errors = np.r_[found.points.errors, ends.errors]
        changes = np.r_[2 * found.directions, found.first, -found.last]
        marginal = bool(np.isinf(errors).any() or np.isinf(samples.errors).any())
        # Crossings beside a pole count as at λ = 0, which holds only if G is large there.
        beside = np.convolve(pole := np.isinf(samples.errors), [1, 1, 1], "same") > 0
        least = abs(samples.values[beside & ~pole]).min(initial=0 if pole.all() else np.inf)
        # A polynomial's cluster of roots looks like such a pole, but floats place none there.
        placed = abs(G.poles.logs.real).min() < 1e-13 * G.size
        if least < (1e6 if placed or self.block.matrices.dtype != object else math.inf):
            self._note_error(1e-9 if least > 10 else math.inf)
        if self.continuous and pole.any():  # the Schur form may lose poles that small entries hold
            shifted = G.A - 1j * samples.nu[pole][-1] * np.eye(self.order)
            self._note_error(math.inf if doubted_inverse(shifted, abs(shifted))[1] < 1e-10 else 0)
        kept = abs(values) > 4 * errors  # the rest are poles or zeros
        with np.errstate(over="ignore"):
            gains = -1 / values[kept]
        order = np.argsort(gains)
        return (
            gains[order],
            changes[kept][order],
            (errors[kept] / abs(values[kept]))[order],
            marginal,
        )

    @cached_property
    def stable_ranges(self) -> list[tuple[float, float]]:
        """The open intervals of λ that are stable.

        The unstable poles are counted at one λ on either side of zero. The directions in which G
        crosses the real axis carry that count to every other range.
        """
        gains, changes, errors, marginal = self._edges
        gains = np.where(abs(gains - 1) <= 4 * EPS, 1, gains)
        below = int((gains < 0).sum())
        edges, errors = np.r_[-np.inf, gains, np.inf], np.r_[0, errors, 0]
        counts = np.r_[0, np.cumsum(changes)]
        if marginal:
            edges, errors = np.insert(edges, below + 1, 0), np.insert(errors, below + 1, 0)
            counts = np.insert(counts, below, counts[below])
        positive = self._counted(edges, counts, 1)
        if not marginal:
            counts += (self.gain.poles.logs.real >= 0).sum() - counts[below]
            self._note_error(
                math.inf if np.isfinite(positive[0]) and positive[0] != counts[0] else 0
            )
        else:
            negative = self._counted(edges, counts, -1) if np.isfinite(positive[0]) else positive
            counts = np.r_[negative[: below + 1], positive[below + 1 :]]
            if not np.isfinite(
                counts
            ).all():  # infinite where no gain moves a pole off the boundary
                self._note_error(math.inf if np.isnan(counts).any() else 1e-9)
        # Two crossings at one gain leave no range between them.
        with np.errstate(invalid="ignore"):
            wide = ~(np.diff(edges) < 8 * EPS * np.minimum(abs(edges[1:]), abs(edges[:-1])))
        stable = np.flatnonzero(wide & (counts <= 0))
        self.range_error = float(np.r_[errors[stable], errors[stable + 1]].max(initial=0))
        if (counts[stable] < 0).any():
            self._note_error(math.inf)
        return list(zip(edges[stable].tolist(), edges[stable + 1].tolist(), strict=True))

    @property
    def stable(self) -> bool:
        """Whether the loop is stable at λ = 1."""
        return any(low < 1 < high for low, high in self.stable_ranges)


def _half_sensitivity(at: Sweep) -> tuple[Array, Array]:
    """Return |S − ½| and its error."""
    with np.errstate(all="ignore"):
        pole, G = np.isinf(at.errors), at.values
        values = np.where(pole, 1, abs(1 - G) / abs(1 + G)) / 2
        return values, np.where(pole, 0, (at.errors + EPS * abs(G)) / abs(1 + G) / abs(1 + G))
