"""What the members of a family have in common: their problem, their noise and their output."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from weakref import WeakKeyDictionary

from optlti.algorithms.closed_loop import ClosedLoop
from optlti.analysis.rate import slowest_pole
from optlti.analysis.variance import TOO_LARGE, variance
from optlti.design.mixed.by_frequency import by_frequency
from optlti.design.mixed.by_pairs import PairSums
from optlti.design.mixed.chains import chain_norms
from optlti.design.mixed.crests import Gains
from optlti.design.mixed.directions import Directions
from optlti.design.mixed.followers import Followers
from optlti.design.mixed.reduced import Basis, Reduced
from optlti.design.mixed.resolvent import Resolvent
from optlti.design.mixed.spans import Spans
from optlti.problems.samples import NARROW
from optlti.systems.modal import ModalForm
from optlti.systems.moments import Hint, Moments
from optlti.systems.plain import Model
from optlti.systems.system import System
from optlti.systems.whole import MAX_STATES

#: The highest order of a mode at which tables pay, if there are as many modes.
_ORDER = 8

#: The most nodes for tables, and for those of a variance that can do without eigenvectors.
_WIDEST, _ONE_SIDED = 5000, 1500


class Shared:
    """The wiring of the latest member, which the next ones take over if theirs is the same."""

    def __init__(self) -> None:
        self._latest: System | None = None
        self._tables: Tables | None = None
        self._hint = Hint()
        self._basis: Basis | None = None
        self._reduced = WeakKeyDictionary[Moments, Reduced]()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Shared, ()

    def join(self, model: Model) -> Model:
        """Return a member, which now has any eigenvector coordinates that others have found."""
        if isinstance(model, System) and model.signals.batch is None:
            if (latest := self._latest) is None:
                self._latest, self._tables = model, Tables(model)
            elif not model._share_wiring(latest):  # it gets tables only if another is like it
                self._latest = model
            elif self._tables and self._tables.first is not latest:
                self._tables = Tables(latest)
        elif isinstance(model, System) and model.wiring.moments is not None:
            model.wiring.moments.hint = self._hint
        return model

    @property
    def age(self) -> int:
        """A count that goes up whenever the figures of the members are refined."""
        return self._basis.age if self._basis else 0

    def moments(self, model: Model) -> Moments | None:
        """Return those of a member with a minibatch, on the common basis if that pays."""
        if not isinstance(model, System) or (own := model.wiring.moments) is None:
            return None
        if (
            not own.share
            or model.problem.n <= NARROW
            or model.form.order > _ORDER
            or not model.form.loop.is_scalar
        ):
            return own
        basis = self._basis = self._basis or Basis(model, own)
        if model.problem is basis.first.problem and own not in self._reduced:
            self._reduced[own] = Reduced(model, basis)
            self._reduced[own].hint = self._hint
        return self._reduced.get(own, own)

    def growth(self, model: Model, share: float = 0.0) -> float:
        """Return the logarithm of a member's rate; under a minibatch, to seven digits.

        On the common basis it may be off by a `share` of itself, if it need not be smooth.
        """
        moments = self.moments(model)
        own = -math.inf
        if moments:
            is_rough = share and isinstance(moments, Reduced)
            own = moments.growth_to(share) if is_rough else moments.growth
        return max(slowest_pole(model).value, own, -1e300)

    def tables(self, model: Model) -> "Tables | None":
        """Return the tables that serve a member, if there are any."""
        if not isinstance(model, System) or (tables := self._tables) is None:
            return None
        form, is_ours = model.form, model.wiring is tables.first.wiring
        pays = form.order <= min(_ORDER, model.problem.spectrum.size)
        return tables if is_ours and pays and form.loop.is_siso and form.loop.p[1] else None

    def gains(self, model: Model) -> Gains | None:
        """Return the stand-in for a member's peak gain, if there is one."""
        tables = self.tables(model)
        gains = tables.gains if tables and len(model.form.loop.N) == 1 else None
        return None if isinstance(gains, Followers) and model.form.loop.N[0][1] else gains

    def variance(self, model: Model) -> float:
        """Return the variance of a stable member, to the digits that `ParameterMap` states."""
        found = None
        if (tables := self.tables(model)) and not model.form.passes_white_noise and tables.sums:
            found = tables.sums(model.form.loop)
        if found == math.inf:
            raise OverflowError(TOO_LARGE)
        if isinstance(moments := self.moments(model), Reduced):
            found = moments.variance()
        return variance(model, engine="modal") if found is None else found


class Tables:
    """What is worked out once for all the members that are wired like the `first`."""

    def __init__(self, first: System) -> None:
        self.first = first

    @property
    def _is_defective(self) -> bool:
        problem = self.first.problem
        return not problem.is_normal and problem.similarity is None

    @property
    def _general(self) -> int:
        """How many sides mix the modes."""
        return sum(side.power is None for side in self.first.wiring.normal)

    @cached_property
    def gains(self) -> Gains | None:
        """A stand-in for the peak gain, if the modes mix."""
        if self._is_defective:
            if self.first.nstates > MAX_STATES:
                return None
            return Followers.of(self.first) or Resolvent(self.first)
        return Directions(self.first) if self._general and self.first.problem.n <= _WIDEST else None

    @cached_property
    def sums(self) -> Callable[[ClosedLoop], float | None] | None:
        """The variance as a function of the loop, unless the analysis is as quick."""
        form, wiring, problem = self.first.form, self.first.wiring, self.first.problem
        if self._is_defective:
            if self.first.nstates > MAX_STATES:
                return None
            norms = chain_norms(wiring)
            return (
                Spans(wiring) if norms is None else partial(by_frequency, norms, problem.spectrum)
            )
        most = (0 if isinstance(form, ModalForm) else math.inf, _ONE_SIDED, _WIDEST)[self._general]
        least = 200 * (form.order - 4)  # a member's exact algebra takes a second at order 7
        pays = least <= problem.n <= most
        return PairSums(wiring, form.weighted(*wiring.normal).weight) if pays else None
