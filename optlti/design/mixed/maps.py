"""The quick ways to the figures of a map, where each point would take a whole analysis."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from optlti.core.checks import Array
from optlti.design.mixed.shared import Shared
from optlti.design.mixed.survey import Survey
from optlti.systems.plain import Model
from optlti.systems.system import System
from optlti.systems.whole import MAX_STATES

#: Up to so many states, the analyses are quick.
_FEWEST = 32


def surveyor(first: Model, quantity: object) -> "Survey | Peaks | None":
    """Return a quick way to a figure of the members that are like the `first`, if the modes mix."""
    if not isinstance(first, System):
        return None
    states, shared = first.form.order * first.problem.spectrum.size, Shared()
    if quantity == "hinf" and states > _FEWEST and shared.gains(shared.join(first)):
        return Peaks()
    if quantity in ("hump", "settling") and _FEWEST < states <= MAX_STATES:
        found = None if first.problem.is_normal else Survey(first, quantity == "hump")
        return found if found and found.serves else None
    return None


class Peaks:
    """The peak gains of neighbouring members, which teach each other where to look."""

    count = 48

    def order(self, growths: Array) -> Array:
        """Return the order in which to take the points of a map, `count` at a time."""
        return np.arange(len(growths))

    def __call__(self, members: Sequence[Model], growths: Array) -> Array:
        """Return the figure of each stable member with its log rate; NaN where it can't tell."""
        shared, found = Shared(), np.full(len(members), np.nan)
        for k, member in enumerate(map(shared.join, members)):
            with np.errstate(all="ignore"), suppress(OverflowError):
                gains = shared.gains(member) if growths[k] < -1e-10 else None
                if gains and isinstance(member, System):
                    found[k] = gains.peak(member)
        return found
