"""The search that closes in on the worst peak, with proofs from above and runs from below."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from optlti.certificates import witness
from optlti.certificates.course import Course
from optlti.certificates.horizon import Horizon, Proposal, work
from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics import exact
from optlti.numerics.exact import Exact, rational

#: The most `work` to which a search lets one program grow, which is a few seconds.
MAX_WORK = 10_000

#: More turns than any search needs, since each doubles the steps or the memory.
TURNS = 60

#: A peak must be this much higher, relatively, to count over an earlier one.
TIE = 1e-7

Tried = list[tuple[Horizon, Proposal]]


class PeakLost(ValueError):
    """A peak has a bound that the solver is not accurate enough to find."""


class Reach(NamedTuple):
    """A distance that some function is known to cause, and when."""

    distance: float
    step: int

    @classmethod
    def of(cls, norms: Array) -> Self:
        """Return the first peak of a run."""
        step = int(np.argmax(norms >= norms.max() * (1 - TIE)))
        return cls(float(norms[step]), step)

    def further(self, other: Self) -> Self:
        """Return the other if it is clearly further, and else this."""
        return other if other.distance > self.distance * (1 + TIE) else self


@dataclass(frozen=True, eq=False)
class Bracket:
    """The search for one method and start, from this `memory` up, until its ends agree to `tol`."""

    course: Course
    memory: int
    tol: float

    def peak(self, known: Reach) -> tuple[float, Reach]:
        """Return a bound for all steps, and the furthest run, given one that is known."""
        *_, reach = self.runs(known, tried := Tried())
        return self.proved(tried), reach

    def proved(self, tried: Tried) -> float:
        """Return the least bound for all steps that survives the exact check."""
        if (square := _proved(tried)) is None:
            raise PeakLost(
                "The method has a certificate, but converges so slowly that rounding in the solver "
                "hides every bound on its peak. Regularize the problem, take a faster method, or "
                "allow a smaller relative_error."
            )
        return _root(max(square, *self.course.early))

    def runs(self, known: Reach, tried: Tried) -> Iterator[Reach]:
        """Yield the furthest run as the search goes on, and keep its unproved claims in `tried`."""
        course, memory = self.course, self.memory
        reach = Reach.of(np.sqrt(course.early.astype(float))).further(known)
        last = max(course.lag + memory + 6, math.ceil(1.5 * reach.step))
        typical = max(reach.distance, course.output_gain) or 1.0
        # The claim before the steps were last doubled, and before the memory was.
        shorter = simpler = math.inf
        for _ in progress(range(TURNS), "peak"):
            last = self.affordable(last, memory)
            horizon = Horizon(course, memory, last, True, typical)
            tried.append((horizon, proposal := horizon.propose()))
            claim, (step, short) = horizon.peak(proposal), horizon.binding(proposal)
            if not self._agree(claim, reach.distance):
                expected, typical = typical, max(claim, reach.distance)
                if typical < expected / 30:  # the margins were too wide for so low a peak
                    continue
                reach = reach.further(Reach.of(witness.reached(*self._at(step, memory, typical))))
            if self._agree(claim, reach.distance):
                break
            yield reach
            helped = claim < shorter * (1 - 1e-3) or reach.step >= last - 1
            if short and helped and self.affordable(2 * last, memory) > 1.2 * last:
                last, shorter = max(2 * last, math.ceil(1.5 * reach.step)), claim
                continue
            last = last if helped else last // 2
            settled = self._agree(simpler, claim) and claim < reach.distance * (1 + 1e-3)
            if settled or work(course, 2 * memory, last, True) > MAX_WORK:
                if not settled:
                    reach = reach.further(self._exactly(step, typical))
                break
            memory, shorter, simpler = 2 * memory, math.inf, claim
        yield reach

    def at(self, step: int, bound: float, budget: float) -> tuple[float, float]:
        """Return a distance reached at one step and a bound on it, given one for all steps."""
        if step <= self.course.lag:
            return (_root(self.course.early[step]),) * 2
        memory, tried, reached = self.memory, Tried(), 0.0
        for _ in range(TURNS):
            horizon, proposal = self._at(step, memory, bound)
            tried.append((horizon, proposal))
            reached, memory = max(reached, witness.reached(horizon, proposal)[step]), 2 * memory
            if (
                self._agree(horizon.peak(proposal), reached)
                or not len(horizon.links.below)
                or work(self.course, memory, step, False) > budget
            ):
                break
        square = _proved(tried)
        return reached, bound if square is None else min(bound, _root(square))

    def affordable(self, last: int, memory: int) -> int:
        """Return `last`, or the latest step before it that a program may run to."""
        least = self.course.lag + memory + 2
        first, second = (work(self.course, memory, k, True) for k in (least, least + 1))
        return min(last, least + max(0, int((MAX_WORK - first) / (second - first))))

    def _at(self, step: int, memory: int, typical: float) -> tuple[Horizon, Proposal]:
        """Pose one step alone. With the memory to span it, that is its exact worst case."""
        horizon = Horizon(self.course, memory, step, False, typical)
        return horizon, horizon.propose(accuracy=1e-10)

    def _exactly(self, step: int, typical: float) -> Reach:
        """Return the worst run to this step, or to the latest that one window can span."""
        first = self.course.lag + 1
        spanned = range(first, min(step, first + TURNS) + 1)
        step = max(
            (k for k in spanned if work(self.course, k, k, False) <= MAX_WORK / 2), default=first
        )
        return Reach.of(witness.reached(*self._at(step, step, typical)))

    def _agree(self, claim: float, reached: float) -> bool:
        return claim <= reached * (1 + self.tol)


def _proved(tried: Tried) -> Exact | None:
    """Return the squared bound of the lowest claim that survives the exact check."""
    ranked = sorted(tried, key=lambda pair: pair[0].peak(pair[1]))
    proofs = (horizon.proved(proposal) for horizon, proposal in ranked)
    return next((square for square in proofs if square is not None), None)


def _root(square: Exact) -> float:
    """Return the square root, rounded up."""
    root = float(exact.sqrt(square))
    return root if rational(root) ** 2 >= square else math.nextafter(root, math.inf)
