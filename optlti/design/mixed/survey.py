"""The humps or the settling times of many members whose modes mix, from the steps that matter.

Each norm is found by Lanczos's recurrence, and only until it is known not to decide the figure.
The norms so far, as multiples of a cheap outline, say which steps to try next. So a figure is a
lower bound, and is the true one unless a step that was not tried stands out from its neighbours.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TypeAlias

import numpy as np

from optlti.algorithms.closed_loop import ClosedLoop
from optlti.core.checks import Array
from optlti.design.mixed.leading import TOLERANCE, leading_norms
from optlti.design.mixed.modal_powers import Eigenvectors, ModalPowers, Outline
from optlti.design.mixed.sparse_powers import Links, SparsePowers
from optlti.design.peaks import SETTLED
from optlti.systems.plain import Model
from optlti.systems.system import System

Powers: TypeAlias = ModalPowers | SparsePowers

#: Steps, each with the place of a member.
Asked: TypeAlias = list[tuple[int, int]]

#: Past this order, the powers of the modes are slow.
_ORDER = 8

#: A member has so many norms found in a round, or more if it has needed many, in so many rounds.
_TRIED, _ROUNDS = 4, 16

#: So many entries of states are multiplied together.
_ENTRIES = 60_000

#: How far the logarithm of a norm may be off its neighbours', until that has been seen.
_ROUGH = 0.1

#: How far to look past the last step that was tried, in the logarithm of the step.
_AHEAD = 0.5

#: Before this step, the next one may be far higher than the outline suggests.
_COARSE = 8


class Survey:
    """The hump, or else the settling time, of the members that are like the `first`."""

    def __init__(self, first: System, for_peak: bool) -> None:
        self._first, self._for_peak, problem, form = first, for_peak, first.problem, first.form
        self._basis = Eigenvectors.of(problem) if form.order <= _ORDER else None
        links = Links(problem)
        #: Up to this step, iterating is quicker than a product with the eigenvectors.
        self._early = problem.n**2 / (8 * (links.matrix.nnz + 2 * problem.n))
        is_worth = self._early > (6 if self._basis else 0.3)
        self._links = links if is_worth and not form.continuous else None
        #: Whether there is a way for such members at all.
        self.serves = bool(self._basis or self._links)
        #: How many members are best taken together.
        self.count = min(max(600_000 // (problem.n * form.order**2), 4), 64)

    def order(self, growths: Array) -> Array:
        """Return the order in which to take the points of a map: those as slow go together."""
        return np.argsort(growths)

    def __call__(self, members: Sequence[Model], growths: Array) -> Array:
        """Return the figure of each stable member with its log rate.

        It is NaN where an analysis has to tell, and −inf where rounding decides it.
        """
        loops = {
            k: one.form.loop
            for k, one in enumerate(members)
            if isinstance(one, System) and self._serves(one, growths[k])
        }
        found = np.full(len(members), np.nan)
        if loops:
            with np.errstate(all="ignore"):
                found[list(loops)] = self._figures(list(loops.values()))
        return found

    def _serves(self, member: System, growth: float) -> bool:
        form, first = member.form, self._first
        is_like = (form.order, form.continuous) == (first.form.order, first.form.continuous)
        steps = (2000 if self._for_peak else 300) * form.order * first.problem.n
        # A slow member is quicker to analyse than to iterate.
        can_iterate = form.loop.is_affine and growth * steps < math.log(SETTLED)
        return is_like and member.problem is first.problem and bool(self._basis or can_iterate)

    def _figures(self, loops: list[ClosedLoop]) -> Array:
        kinds: list[Powers] = [ModalPowers(self._basis, loops)] if self._basis else []
        if self._links and all(loop.is_affine for loop in loops):
            kinds.append(SparsePowers(self._links, loops))
        outlines = enumerate(kinds[0].outlines(self._for_peak))
        curves = {k: _Curve(x, self._for_peak, kinds[0]) for k, x in outlines if x}
        going, found = list(curves), np.full(len(loops), np.nan)
        for _ in range(_ROUNDS):
            if not (asked := sorted((step, k) for k in going for step in curves[k].doubtful())):
                break
            going = sorted({k for _, k in asked})
            found[going] = [curves[k].level for k in going]
            for powers, part in self._batches(kinds, asked):
                steps, members = np.transpose(part)
                maps = powers.squared(members, steps)
                norms = leading_norms(
                    maps, powers.start, members, found, self._for_peak, powers.dual
                )
                for (step, k), norm in zip(part, norms, strict=True):
                    curves[k].record(step, norm)
        found[list(curves)] = [curve.figure for curve in curves.values()]
        if isinstance(kinds[0], SparsePowers):
            found[kinds[0].spilt] = -math.inf
        return found if self._for_peak else found * kinds[0].ticks

    def _batches(self, kinds: list[Powers], asked: Asked) -> Iterator[tuple[Powers, Asked]]:
        """Iteration takes like steps together, and the eigenvectors as many as they can."""

        def group(one: tuple[int, int]) -> int:
            return (
                0
                if self._basis and (len(kinds) < 2 or one[0] > self._early)
                else one[0].bit_length()
            )

        for length, alike in groupby(asked, group):
            powers, each = kinds[-1 if length else 0], list(alike)
            count = max(_ENTRIES // len(powers.start), 1 if length else 100)
            yield from ((powers, each[k : k + count]) for k in range(0, len(each), count))


class _Curve:
    """What is known of one member's norms."""

    def __init__(self, outline: Outline, for_peak: bool, powers: Powers) -> None:
        self._for_peak, self._budget, self._unit = for_peak, powers.budget, powers.unit
        self._steps, norms = outline
        self._logs = np.log(norms.clip(1e-300))
        #: Lower bounds on the norms, by step. An outline of iterates is one too.
        self._known = {0: 1.0}
        if isinstance(powers, SparsePowers):
            step = norms.argmax() if for_peak else np.flatnonzero(norms > SETTLED)[-1]
            self._known[int(step)] = float(norms[step])
            self._budget *= bool(norms[step] < 1e50)
        #: The logarithms of the norms that were tried, over the outline.
        self._ratios: dict[int, float] = {}

    @property
    def level(self) -> float:
        """A norm within this does not change the figure."""
        return max(self._known.values()) if self._for_peak else SETTLED

    @property
    def figure(self) -> float:
        """The hump, or the settling time in steps."""
        if self._for_peak or math.inf in self._known.values():
            return max(self._known.values())
        return self._last + 1

    @property
    def _last(self) -> int:
        return max(step for step, norm in self._known.items() if norm > SETTLED)

    def record(self, step: int, norm: float) -> None:
        """Take in a norm."""
        self._known[step] = norm = max(self._known.get(step, 1e-300), norm)
        self._ratios[step] = math.log(norm) - self._logs[np.searchsorted(self._steps, step)]

    def _outlook(self) -> tuple[Array, Array, int]:
        """Return each step's place in time, the likely logarithm there, and which one decides."""
        places, likely = np.log(self._steps + self._unit), self._logs.copy()
        if tried := sorted(self._ratios):
            ratios = [self._ratios[step] for step in tried]
            likely[1:] += np.interp(places[1:], np.log(np.add(tried, self._unit)), ratios)
        if self._for_peak:
            return places, likely, 1 + int(likely[1:].argmax())
        is_over = (likely > math.log(SETTLED)) | (self._steps == self._last)
        return places, likely, min(int(np.flatnonzero(is_over)[-1]), len(places) - 2)

    def doubtful(self) -> list[int]:
        """Return the steps to try next: the likeliest to decide, and those that might."""
        if not self._budget:
            return []
        places, likely, best = self._outlook()
        if np.ptp(beside := self._steps[max(best - 1, 0) : best + 2]) > 2:
            steps = np.union1d(self._steps, np.linspace(beside[0], beside[-1], 65).astype(int))
            self._steps, self._logs = steps, np.interp(steps, self._steps, self._logs)
            places, likely, best = self._outlook()
        steps, tried = self._steps, np.log(np.add(sorted(self._ratios), self._unit))
        ends = np.r_[-9, tried, 99]
        after = np.searchsorted(ends, places)
        gaps = np.minimum(places - ends[after - 1], ends[after] - places)
        is_open = (gaps > 0) & (steps >= (1 if self._for_peak else steps[best]))
        slope, most = self._leeway(tried, places[best], likely)
        first, picked = [best] if self._for_peak else [best, best + 1], []
        ceiling = math.log(self.level) + TOLERANCE
        costs = steps + 1 if self._for_peak and self._budget < math.inf else 1
        if self._for_peak and len(tried):
            ahead = [tried[-1] + _AHEAD] * self._gains_on_outline(tried)
            highest = max(self._known, key=self._known.__getitem__)
            ahead += [math.log(highest + self._unit + 0.5)] * (highest < _COARSE)
            first += np.searchsorted(places, ahead).clip(max=len(places) - 1).tolist()
        for count in range(_TRIED + len(tried) // 8 if len(tried) else len(first)):
            hopes = likely + np.minimum(slope * gaps, most) + gaps * np.minimum(3 * gaps, 0.7)
            hopes[~is_open | (steps > self._budget)] = -math.inf
            merits = (hopes - ceiling) / costs
            place = first[count] if count < len(first) else int(merits.argmax())
            if hopes[place] > (-math.inf if count < len(first) else ceiling):
                picked.append(step := int(steps[place]))
                self._budget, is_open[place] = self._budget - step, False
                gaps = np.minimum(gaps, abs(places - places[place]))
        return picked

    def _gains_on_outline(self, tried: Array) -> bool:
        """Return whether the last norms are still high, and beats between modes may raise more."""
        steps = sorted(self._ratios)
        ratios = [self._ratios[step] for step in steps]
        rise = ratios[-1] - np.interp(tried[-1] - _AHEAD, tried, ratios)
        return bool(rise > _ROUGH / 2 and self._known[steps[-1]] > self.level / 2)

    def _leeway(self, tried: Array, place: float, likely: Array) -> tuple[float, Array | float]:
        """Return how fast, and how far, a logarithm may rise above the likely one near a place."""
        is_near = abs(tried - place) < 0.35
        if is_near.sum() < 4:
            return 1e30, _ROUGH
        ratios = np.array([self._ratios[step] for step in sorted(self._ratios)])[is_near]
        bends = abs(np.diff(np.diff(ratios) / np.diff(tried[is_near])))
        top = ratios.max() + _ROUGH / 2 + np.ptp(ratios) / 4
        return 2 * bends.max(), (self._logs + top - likely).clip(0)
