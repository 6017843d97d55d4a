"""Where a system's noise enters its problem, and what of the problem its output shows."""

from dataclasses import dataclass, replace
from functools import cached_property

import scipy.linalg

from optlti.algorithms.method import Method
from optlti.core.checks import Array, Entries
from optlti.numerics.pairs import Mixing
from optlti.problems.base import Problem
from optlti.problems.shaping import Step
from optlti.problems.side import Deferred, Side
from optlti.spectra.matrices.eigen import dense
from optlti.systems.form import Form
from optlti.systems.minibatch import Batch
from optlti.systems.moments import Moments


@dataclass(frozen=True, eq=False)
class Signals:
    """The noise and the output as their user asked for them, which suits any problem."""

    noise: tuple[Step, ...] = ()
    output: tuple[Step, ...] = ()
    batch: Batch | None = None

    def is_like(self, other: "Signals") -> bool:
        """Return whether they are the same signals, and neither has a minibatch."""
        sides = (self.noise, other.noise), (self.output, other.output)
        return self.batch is other.batch is None and all(
            len(ours) == len(theirs) and all(map(Step.is_like, ours, theirs))
            for ours, theirs in sides
        )


class Wiring:
    """The two sides of a method on a problem, as the user sees them and as the modes do."""

    def __init__(self, method: Method, problem: Problem, signals: Signals, form: Form) -> None:
        self.problem, self._objective = problem, method.output == "objective"
        if self._objective and not problem.has_objective:
            raise ValueError(
                f'{problem!r} is the gradient of no f, so output="objective" has no meaning.'
            )
        self.noise, self.output = Side.of(problem, signals.noise), Side.of(problem, signals.output)
        self._through = problem.preconditioner if method.noise == "gradient" else None
        #: The second moments under a minibatch, which set the noise.
        self.moments: Moments | None = None
        if signals.batch is not None:
            if signals.noise or method.colours:
                raise ValueError(
                    "A minibatch is the system's only noise, so `with_minibatch` does not go with "
                    "`with_noise` or `with_noise_filter`. Use one or the other."
                )
            self.moments = moments = Moments(method, problem, form, signals.batch)
            self.noise = Deferred(problem, build=lambda: moments.root)

    @property
    def is_plain(self) -> bool:
        """Whether the signals are the problem's own coordinates."""
        return self.noise.is_identity and self.output.is_identity

    def B(self) -> Entries:
        """Return the map from the noise to the coordinates, through any preconditioner."""
        S = self.noise.matrix()
        return S if self._through is None else self._through @ S

    @cached_property
    def normal(self) -> tuple[Side, Side]:
        """The two sides on a normal problem with the same eigenvalues; there must be one."""
        if self.problem.is_normal:
            return self.noise, self.output
        assert self.problem.similarity is not None
        inner, R, inverse = self.problem.similarity
        noise = self.noise.moved(inner, inverse if self._through is None else R.T)
        if not self._objective:
            return noise, self.output.moved(inner, R.conj().T)

        def rotation() -> Array:
            """(Q/2)^½·R is an orthogonal matrix times the root that the modes carry."""
            return scipy.linalg.polar(self.problem.hessian_root() @ dense(R))[0].T

        if self.output.power is None:
            return noise, self.output.moved(inner, rotation())
        return noise, replace(self.output, problem=inner, rotation=rotation)

    @cached_property
    def mixing(self) -> Mixing:
        """The coordinates of both `normal` sides along the modes."""
        noise, output = self.normal
        return Mixing(output.coordinates[1], noise.coordinates[1])
