"""A family of systems: how a member is made, and the coordinates in which it is searched."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from optlti.core.checks import Array
from optlti.design.mixed.shared import Shared
from optlti.problems.base import Problem
from optlti.spectra.modes import Modes
from optlti.systems.plain import LTI, Model, as_lti
from optlti.systems.system import System, own_system

#: How good a point is, less being better: how many limits are left to meet, and then the figure.
Rank = tuple[int, float]


def _is_built_in(method: object) -> bool:
    return str(getattr(method, "__module__", None)).startswith("optlti.")


def unwrapped(
    method: Callable[..., LTI], options: Mapping[str, Any]
) -> tuple[Callable[..., LTI], dict[str, Any]]:
    """Return a built-in method out of a `functools.partial`, whose keywords join the options."""
    if isinstance(method, partial) and not method.args and _is_built_in(method.func):
        return method.func, {**method.keywords, **options}
    return method, dict(options)


@dataclass(frozen=True)
class Factory:
    """A method with all but its parameters chosen."""

    method: Callable[..., LTI]
    problem: Problem | None
    options: Mapping[str, Any] = field(default_factory=dict)
    transform: Callable[[Any], LTI] | None = None
    batch_size: int | None = None
    distinct: bool = False
    shared: Shared = field(default_factory=Shared, compare=False, repr=False)

    def __post_init__(self) -> None:
        method, options = unwrapped(self.method, self.options)
        self.__dict__.update(method=method, options=options)
        if not callable(self.method) or isinstance(self.method, LTI):
            raise TypeError(
                "Give the method itself, as in tune(ol.heavy_ball, problem), not a system. Its "
                "noise, output or delay go in transform=, as in lambda sys: sys.with_delay(1)."
            )
        if isinstance(self.transform, LTI) or not (
            self.transform is None or callable(self.transform)
        ):
            raise TypeError("transform must be a function, as in lambda sys: sys.with_delay(1).")
        if self.distinct and self.batch_size is None:
            raise ValueError("distinct=True is about the samples of a batch; give batch_size too.")

    def __call__(self, **parameters: Any) -> Model:
        """Return the member with these parameters."""
        return self.finished(self.bare(**parameters))

    def bare(self, **parameters: Any) -> LTI:
        """Return what the method itself gives."""
        problem = () if self.problem is None else (self.problem,)
        return self.method(*problem, **parameters, **self.options)

    def finished(self, model: LTI) -> Model:
        """Return a model after the transform, and with the minibatch."""
        model = model if self.transform is None else self.transform(model)
        if not isinstance(model, LTI):
            raise TypeError(
                "The method and the transform must return an optlti system or an LTI model, not "
                f"this {type(model).__name__}."
            )
        if self.batch_size is not None:
            model = own_system(model, "batch_size").with_minibatch(
                self.batch_size, distinct=self.distinct
            )
        return self.shared.join(as_lti(model))


class Family(ABC):
    """The members of a family as points x within `bounds`."""

    factory: Factory
    bounds: Array

    #: Whether a unit step is a moderate one, along every coordinate and from every point.
    is_scaled = False

    #: Whether `slack` and `project` alone see to stability and to the limit on the rate.
    keeps_rate = False

    #: Whether only the plain variance is asked for, from a scan so good that one run finishes it.
    is_quick = False

    #: The variance of each mode at a point, where that is known without building the system.
    variances: Callable[[Array, Modes], Array] | None = None

    @abstractmethod
    def build(self, x: Array) -> Model:
        """Return the member at a point."""

    @abstractmethod
    def scan(self) -> list[Array]:
        """Return points that cover each separate region that is worth a search."""

    def faster(self, growth: float) -> list[Array]:
        """Return such points among those whose log rate is below `growth`, if they are known."""
        return []

    def results(self, point: "Point") -> list[Model]:
        """Return the member at a point as a user gets it; tidier ones beside it come first."""
        return [point.model]

    def named(self) -> list[Model]:
        """Return the member with the best rate, if that is known."""
        return []

    def slack(self, x: Array) -> Array:
        """Return numbers of order one that no admissible point makes negative."""
        return np.empty(0)

    def project(self, x: Array, inside: Array) -> Array:
        """Return a point near `x` with no negative `slack`, given one `inside` that has none."""
        return x

    def starts(self, points: Array, ranks: list[Rank]) -> list[int]:
        """Return the best of the scanned points that are better than all their neighbours."""
        order = sorted(range(len(points)), key=ranks.__getitem__)
        spread = points[order] / np.maximum(np.ptp(points, axis=0), 1e-300)
        squares, lowest = cdist(spread, spread, "sqeuclidean"), [0]
        for i, row in enumerate(squares):
            # Two points are neighbours if no third lies in the ball of which they are the poles.
            if i and not ((row + squares[:i]).min(axis=1) >= row[:i] * (1 - 1e-12)).any():
                lowest.append(i)
        return [order[i] for i in lowest[: 2 + points.shape[1]]]


class Point:
    """A place in a family, which keeps what has been worked out there."""

    def __init__(self, family: Family, x: Array) -> None:
        self.family, self.x = family, x
        self.known: dict[Hashable, Any] = {}

    @cached_property
    def model(self) -> Model:
        """The member at this place."""
        return self.family.build(self.x)

    @property
    def system(self) -> System:
        """The member, in a family of optlti systems."""
        return own_system(self.model, "tune")
