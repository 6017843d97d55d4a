"""How a system's inputs, or its outputs, meet the coordinates of its problem."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np
from scipy import sparse

from optlti.core import checks
from optlti.core.checks import Array, Entries
from optlti.problems import labels
from optlti.problems.base import Problem
from optlti.problems.shaping import Step
from optlti.spectra.base import Kernel
from optlti.spectra.modes import Modes


@dataclass(frozen=True, eq=False)
class Side:
    """The matrix S, which is B or Cᵀ, with a row for each coordinate and a column for each signal.

    It is scale·E[:, rows]·mix, where E is the identity, or `on_edges` the incidence matrix. No part
    that is not needed is built, so it costs nothing on a torus of 10¹² nodes.
    """

    problem: Problem
    on_edges: bool = False
    rows: Array | None = None
    mix: Entries | None = None
    scale: float = 1.0
    names: Sequence[Hashable] | None = None
    #: Builds an orthogonal matrix that multiplies all the rest from the left.
    rotation: Callable[[], Array] | None = None

    @classmethod
    def of(cls, problem: Problem, steps: Sequence[Step]) -> Self:
        """Return the side that these steps lead to from the problem's own coordinates."""
        return reduce(cls._then, steps, cls(problem))

    @property
    def count(self) -> int:
        """The number of signals."""
        if self.mix is not None:
            return self.mix.shape[1]
        if self.rows is not None:
            return len(self.rows)
        problem = self.problem
        return problem.edge_count if self.on_edges else problem.spectrum.size + problem.is_network

    @property
    def labels(self) -> Sequence[Hashable]:
        """What the user calls each signal."""
        if self.names is not None:
            return self.names
        return self.problem.topology.edge_labels if self.on_edges else self.problem.labels

    @property
    def is_identity(self) -> bool:
        """Whether the signals are the coordinates themselves."""
        return self.power == 0 and self.scale == 1 and self.rotation is None

    @property
    def power(self) -> int | None:
        """The p with SSᵀ = scale²·Qᵖ, which keeps the modes apart; None if there is none."""
        if self.rows is not None or self.mix is not None:
            return None
        return (1 if self.problem.is_laplacian else None) if self.on_edges else 0

    def _then(self, step: Step) -> Self:
        if step.name == "edges":
            if self.power != 0:
                raise ValueError(
                    '"edges" needs signals that are all the nodes, but these have been chosen or '
                    'mixed already. Ask for "edges" first.'
                )
            self.problem.require_edges()
            return replace(self, on_edges=True)
        if step.rows is None and step.matrix is None:
            return replace(self, scale=self.scale * step.scale)
        matrix, places, known = step.matrix, self._places(step), self.labels
        if step.name == "covariance" and matrix is not None and places is not None:
            order = np.argsort(places)
            matrix, places = matrix[order][:, order], places[order]
        if step.name in ("nodes", "covariance"):
            names = known if places is None else [known[i] for i in places.tolist()]
        else:
            names = step.columns or range(matrix.shape[1])  # type: ignore[union-attr]
        if self.mix is None:
            rows = (
                self.rows if places is None else places if self.rows is None else self.rows[places]
            )
            return replace(self, rows=rows, mix=matrix, names=names)
        mix = self.mix if places is None else self.mix[:, places]
        return replace(self, mix=mix if matrix is None else mix @ matrix, names=names)

    def _places(self, step: Step) -> Array | None:
        """Return the signals that the rows of a step stand for, or None for all in their order."""
        known, given = self.labels, step.rows
        if step.matrix is not None and step.matrix.shape[0] == self.count and given:
            unnamed = given == list(range(len(given))) and set(given) != set(known)
            given = None if unnamed else given
        if given is None:
            if (size := step.matrix.shape[0]) != self.count:  # type: ignore[union-attr]
                axis = "columns" if step.name == "C" else "rows"
                raise ValueError(
                    f"{step.name} has {size:,} {axis} or entries, but needs {self.count:,}: one "
                    "for each node, coordinate or signal. Use nodes= for a list of labels."
                )
            return None
        if self.on_edges and self.names is None and not self.problem.topology.directed:
            stored = set(known)
            given = [x[::-1] if isinstance(x, tuple) and x not in stored else x for x in given]
        graph = self.problem._topology
        if graph is not None and not self.on_edges and self.mix is None:
            held = {graph.nodes[i] for i in np.flatnonzero(np.isinf(graph.anchors)).tolist()}
            if named := [x for x in given if x in held]:
                raise ValueError(
                    f"{step.name} names {named[0]!r}, a leader that is held at zero and has no "
                    "signal. Leave it out, or keep it with `network(leaders={node: gain})`."
                )
        return labels.positions(step.name, given, known)

    def matrix(self) -> Entries:
        """Return S."""
        problem, mix = self.problem, self.mix
        checks.fits("The matrix of the signals", 5 * problem.n, "Use a smaller problem.")
        if self.on_edges:
            S = problem.topology.incidence()
        elif self.rows is None and mix is not None:
            S, mix = mix, None
        else:
            S = sparse.eye_array(problem.n, format="csc")
        S = S if self.rows is None else S[:, self.rows]
        S = S if mix is None else S @ mix
        S = S if self.scale == 1 else S * self.scale
        return S if self.rotation is None else self.rotation() @ S

    def moved(self, problem: Problem, by: Entries) -> "Side":
        """Return the side by·S, in the coordinates of another problem."""
        return Side(problem, mix=by @ self.matrix())

    @cached_property
    def coordinates(self) -> tuple[Modes, Array]:
        """Every mode and, as rows, the coordinates of the columns of S along each."""
        return self.along(slice(None))

    def along(self, signals: Array | slice) -> tuple[Modes, Array]:
        """Return `coordinates` for some of the signals."""
        count = self.count if isinstance(signals, slice) else len(signals)
        remedy = "This figure needs them; use fewer signals, or a smaller problem."
        checks.fits(
            "The coordinates of the signals along the modes", self.problem.n * count, remedy
        )
        S = self.matrix()[:, signals]
        return self.problem.decompose(self.problem.project(S) if isinstance(S, np.ndarray) else S)

    @cached_property
    def selection(self) -> tuple[Array | None, Array | float] | None:
        """If each signal meets one coordinate: which, unless they are all, and its square gain."""
        if self.on_edges or self.rotation is not None or isinstance(self.mix, np.ndarray):
            return None
        if self.mix is None:
            return self.rows, self.scale**2
        mix = sparse.csc_array(self.mix)
        if np.diff(mix.indptr).max() > 1:
            return None
        places = np.pad(mix.indices, (0, 1))[mix.indptr[:-1]]
        gains = (self.scale * mix.sum(axis=0)) ** 2
        return places if self.rows is None else self.rows[places], gains

    def diagonal(self, kernel: Kernel) -> Array:
        """Return the diagonal of Sᵀ·kernel(Q)·S."""
        if self.selection is None:
            found = self.problem.forms(kernel, self.matrix)
            if found is not None:
                return found
            modes, along = self.coordinates
            return kernel(modes) @ abs(along) ** 2
        rows, gains = self.selection
        return self.problem.diagonal(kernel, rows) * gains

    def function(self, kernel: Kernel) -> Array:
        """Return Sᵀ·kernel(Q)·S."""
        if self.is_identity:
            return self.problem.function(kernel)
        checks.fits("The covariance", self.count**2, "Ask for its diagonal.")
        modes, along = self.coordinates
        return ((along.conj().T * kernel(modes)) @ along).real


@dataclass(frozen=True, eq=False)
class Deferred(Side):
    """A square S that is costly, and so is built only for a figure that needs its entries."""

    build: Callable[[], Array] = field(kw_only=True)

    power = selection = None

    def matrix(self) -> Array:
        return self.build()

    def moved(self, problem: Problem, by: Entries) -> "Side":
        return Deferred(problem, build=lambda: by @ self.build())
