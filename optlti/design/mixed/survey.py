"""The humps or the settling times of many members whose modes mix, from the steps that matter.

Each norm is found by Lanczos's recurrence, and only until it is known not to decide the figure.
The norms so far, as multiples of a cheap outline, say which steps to try next. So a figure is a
lower bound, and is the true one unless a step that was not tried stands out from its neighbours.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Self, TypeAlias

import numpy as np

from optlti.algorithms.closed_loop import ClosedLoop
from optlti.core.checks import Array
from optlti.design.mixed.modal_powers import Eigenvectors, ModalPowers, Outline
from optlti.design.mixed.sparse_powers import Links, SparsePowers
from optlti.design.peaks import SETTLED
from optlti.systems.plain import Model
from optlti.systems.system import System
from optlti.systems.whole import MAX_STATES

Powers: TypeAlias = ModalPowers | SparsePowers

#: Steps, each with the place of a member.
Asked: TypeAlias = list[tuple[int, int]]

#: Up to so many states the analyses are quick, and past this order the powers of the modes are not.
_FEWEST, _ORDER = 32, 8

#: A member has so many norms found in a round, or more if it has needed many, in so many rounds.
_TRIED, _ROUNDS = 4, 16

#: The share by which a norm may be higher than it is found, and the most products for one.
_TOLERANCE, _PRODUCTS = 1e-4, 60

#: So many entries of states are multiplied together.
_ENTRIES = 60_000

#: How far the logarithm of a norm may be off its neighbours', until that has been seen.
_ROUGH = 0.1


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
        #: How many members are best taken together.
        self.count = min(max(600_000 // (problem.n * form.order**2), 4), 64)

    @classmethod
    def of(cls, first: Model, quantity: object) -> Self | None:
        """Return it, if the quantity is one of the two and the modes mix."""
        if not (quantity in ("hump", "settling") and isinstance(first, System)):
            return None
        states = first.form.order * first.problem.spectrum.size
        if first.problem.is_normal or not _FEWEST < states <= MAX_STATES:
            return None
        found = cls(first, quantity == "hump")
        return found if found._basis or found._links else None

    def __call__(self, members: Sequence[Model], growths: Array) -> Array:
        """Return the figure of each stable member with its log rate; NaN where it can't tell."""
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
                norms = _norms(powers, part, found, self._for_peak)
                for (step, k), norm in zip(part, norms, strict=True):
                    curves[k].record(step, norm)
        found[list(curves)] = [curve.figure for curve in curves.values()]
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
        ceiling = math.log(self.level) + _TOLERANCE
        for count in range(_TRIED + len(tried) // 8 if len(tried) else len(first)):
            hopes = likely + np.minimum(slope * gaps, most) + gaps * np.minimum(3 * gaps, 0.7)
            hopes[~is_open | (steps > self._budget)] = -math.inf
            place = first[count] if count < len(first) else int(hopes.argmax())
            if hopes[place] > (-math.inf if count < len(first) else ceiling):
                picked.append(step := int(steps[place]))
                self._budget, is_open[place] = self._budget - step, False
                gaps = np.minimum(gaps, abs(places - places[place]))
        return picked

    def _leeway(self, tried: Array, place: float, likely: Array) -> tuple[float, Array | float]:
        """Return how fast, and how far, a logarithm may rise above the likely one near a place."""
        is_near = abs(tried - place) < 0.35
        if is_near.sum() < 4:
            return 1e30, _ROUGH
        ratios = np.array([self._ratios[step] for step in sorted(self._ratios)])[is_near]
        bends = abs(np.diff(np.diff(ratios) / np.diff(tried[is_near])))
        top = ratios.max() + _ROUGH / 2 + np.ptp(ratios) / 4
        return 2 * bends.max(), (self._logs + top - likely).clip(0)


def _norms(powers: Powers, asked: Asked, levels: Array, for_peak: bool) -> Array:
    """Return a lower bound on each norm, which is the norm itself where that decides a figure.

    A recurrence ends once its start has under 10⁻⁵ of the usual part in any direction beyond the
    member's level; see `krylov._bounds`. The levels of a hump rise with the norms found.
    """
    steps, members = np.transpose(asked)
    count, size, chosen = len(members), len(powers.start), powers.squared(members, steps)
    which, found, due = np.arange(count), np.zeros(count), 3
    image, product = np.tile(powers.start, (count, 1)), chosen(which)
    vector, (alphas, betas) = 0 * image, np.zeros((2, count, _PRODUCTS + 1))
    for done in range(_PRODUCTS + 1):
        dual = powers.dual(image)
        betas[which, done] = beta = np.sqrt(np.vecdot(image, dual).clip(0))
        if done == due:
            due, a, b = min(due + 1 + due // 4, _PRODUCTS), alphas[which], betas[which]
            T = np.zeros((len(which), done * done))
            T[:, :: done + 1], T[:, done :: done + 1] = a[:, :done], b[:, 1:done]
            squares = np.linalg.eigvalsh(np.nan_to_num(T).reshape(-1, done, done))[:, -1]
            found[which] = norms = np.sqrt(squares.clip(0))
            np.maximum.at(levels, members[which], norms * for_peak)
            own, pivots, unseen = levels[members[which]], math.inf, np.zeros(len(which))
            ceilings = np.where(norms > own, 1.2 * norms, own * (1 + _TOLERANCE)) ** 2
            for k in range(done):
                pivots = ceilings - a[:, k] - b[:, k] ** 2 / pivots
                unseen += np.log(pivots / b[:, k + 1])
            if done == _PRODUCTS or not (left := unseen < math.log(1e5 * size**0.5)).any():
                break
            if not left.all():
                which, image, dual, vector, beta = (
                    x[left] for x in (which, image, dual, vector, beta)
                )
                product = chosen(which)
        scale = 1 / (beta + (beta == 0))[:, None]
        previous, vector, dual = vector, image * scale, dual * scale
        image = product(dual)
        alphas[which, done] = alpha = np.vecdot(image, dual)
        image -= alpha[:, None] * vector + beta[:, None] * previous
    return found
