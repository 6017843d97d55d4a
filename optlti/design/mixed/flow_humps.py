"""The hump of a flow whose modes mix, from a few starts that follow its Taylor series."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.linalg import expm
from scipy.optimize import minimize_scalar

from optlti.core.checks import Array
from optlti.design.mixed.transients import HUGE, Transients, by_grams
from optlti.systems.system import System

#: The terms of a series, which hold 12 digits over a tick.
_TERMS = 15

#: The crests that are followed, and the most ticks.
_CRESTS, _TICKS = 2, 1000

#: Below this many states, the analysis is as quick.
_FEWEST = 100


class FlowHumps(Transients):
    """A tick is a power of two, and at most 1/‖A‖. Times take the place of steps."""

    #: The time of the latest true peak, before which a norm that dips does not end a run.
    _awaited = 0.0

    def serves(self, system: System, name: str) -> bool:
        """A settling time would take more ticks than its analysis is worth."""
        is_worth = name == "hump" and self._size >= _FEWEST
        return is_worth and system.form.continuous and self._is_like(system)

    def _tick(self, system: System) -> float:
        loop, own = system.form.loop, slice(self._order)
        M = abs(self._matrix)
        parts = (abs(x[own, own].astype(float)) for x in (loop.constant, loop.slope))
        bound = next(parts) + next(parts) * math.sqrt(M.sum(axis=0).max() * M.sum(axis=1).max())
        return 2.0 ** -math.frexp(np.linalg.norm(bound, 2))[1]

    def _crests(self, system: System) -> list[tuple[float, float]]:
        """Return the highest few norms at which the bound turns, each with its time."""
        update, tick = self._product(system), self._tick(system)
        X, norms, found = self._starts, [0.0, 1.0], list[tuple[float, int, list[Array]]]()
        for k in range(_TICKS):
            X = self._centred(sum((terms := list(_series(update, X, tick)))[1:], X))
            norms.append(float(by_grams(X.T @ X)))
            if norms[-1] >= HUGE:
                return [(HUGE, math.inf)]
            if norms[-3] < norms[-2] >= norms[-1] or k == _TICKS - 1:
                found = sorted([*found, (norms[-2], k, terms)], key=lambda one: -one[0])[:_CRESTS]
            is_falling = bool(found) and norms[-1] < norms[-2]
            if (
                is_falling
                and k > self._awaited / tick
                and (norms[-1] < 1 or k > 4 * found[0][1] + 16)
            ):
                break
        each = (_refined(self._centred(np.hstack(terms)), k, tick) for _, k, terms in found)
        return sorted(each, reverse=True)

    def humps(self, system: System) -> Array:
        norms = [norm for norm, _ in self._crests(system)]
        return np.array([1, *norms, *norms[-1:] * (_CRESTS - len(norms))])

    def _doubtful(self, system: System, name: str, step: float | None) -> Sequence[float]:
        tick = self._tick(system)
        if step is None:
            return [time or tick / 4 for _, time in self._crests(system) if time < math.inf]
        self._awaited = step if step < _TICKS * tick else 0.0
        return [step] if self._awaited else []

    def _leap(self, system: System, step: float, back: bool = False) -> Callable[[Array], Array]:
        update, count = self._product(system, back), math.ceil(step / self._tick(system))

        def leap(X: Array) -> Array:
            for _ in range(count):
                X = self._centred(np.sum(list(_series(update, X, step / count)), axis=0))
            return X

        return leap

    def _power(self, system: System, step: float) -> Array:
        identity = self._centred(np.eye(self._size))
        return np.nan_to_num(expm(self._update(system)(identity) * step) @ identity)


def _series(update: Callable[[Array], Array], X: Array, time: float) -> Iterator[Array]:
    """Yield the terms of exp(time·A)·X."""
    yield X
    for k in range(1, _TERMS):
        yield (X := update(X) * (time / k))


def _refined(terms: Array, k: int, tick: float) -> tuple[float, float]:
    """Return the highest norm within a tick of tick k, where these terms start, and its time."""
    width = terms.shape[1] // _TERMS
    grams = (terms.T @ terms).reshape(_TERMS, width, _TERMS, width)

    def loss(share: float) -> float:
        powers = share ** np.arange(_TERMS)
        return -float(by_grams(powers @ np.tensordot(powers, grams, 1)))

    best = minimize_scalar(loss, bounds=(-min(k, 1), 1), options={"xatol": 1e-7})
    return -float(best.fun), (k + float(best.x)) * tick if k or best.x > 1e-5 else 0.0
