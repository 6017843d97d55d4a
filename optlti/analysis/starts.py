"""What the hump measures for each kind of start: the norm of left · Aᵏ · right."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from optlti.analysis.reduction import Route
from optlti.analysis.route import route
from optlti.core import checks
from optlti.core.checks import Array
from optlti.spectra.matrices.unsymmetric import deviations
from optlti.spectra.modes import Modes
from optlti.systems.blocks import Blocks
from optlti.systems.coordinates import from_start
from optlti.systems.iterate import settable, sides_in_floats
from optlti.systems.plain import Model
from optlti.systems.system import System

#: The most matrix entries, over all modes, of one trajectory whose peak is searched for.
MAX_TRAJECTORY = 1_000_000


@dataclass(frozen=True, eq=False)
class Start:
    """The two sides of Aᵏ, the same for every mode unless this is one trajectory."""

    left: Array
    right: Array
    symbol: str
    #: For a trajectory, the modes that `right` gives the initial states of.
    modes: Modes | None = None
    #: The norms of given iterates that come before the recurrence needs them.
    lead: tuple[float, ...] = ()
    #: Where the sides span all nodes and treat them alike, the start of one node.
    each: "Start | None" = None
    #: For a trajectory whose modes mix, the rows that read one node, and the state of each node.
    nodes: tuple[Array, Array] | None = None

    @property
    def is_whole_state(self) -> bool:
        """Whether both sides are the identity, so that independent blocks can be taken apart."""
        return self.left is self.right

    @property
    def of_one_node(self) -> "Start | None":
        """The start of each node, if all have the same."""
        return self if self.is_whole_state else self.each

    def quickest(self, parts: Route) -> Route:
        """Return the route to take from this start."""
        return parts.compressed() if self.of_one_node else parts

    def suited(self, blocks: Blocks) -> Blocks:
        """Return the blocks with Schur forms that keep the digits of a faint norm."""
        is_safe = self.is_whole_state and not blocks.is_lost
        return blocks if is_safe else blocks.graded(*self.sides(blocks.order))

    def sides(self, order: int) -> tuple[Array, Array]:
        """Return left and right for the system, or for one of its blocks with that many states."""
        identity = np.eye(order)
        return (identity, identity) if self.is_whole_state else (self.left, self.right)


def routed(system: Model, start: Any, engine: str) -> tuple[Model, Route, Start]:
    """Return a system with the same hump from this start, its route, and what is measured there."""
    if isinstance(system, System) and start is not None:
        system, sides = _of_method(*_unfiltered(system, start))
        return system, route(system, engine, "state"), sides
    parts = route(system, engine, "state", whole=start is not None)
    if start is not None:
        sides = _of_plain(parts, start)
        if parts.order and (other := from_start(parts.sample(1)[0][0], sides.right)):
            parts = Route([other], parts.continuous, parts.toolbox)
            sides = Start(other.C[0], other.B[0], sides.symbol)
        return system, parts, sides
    identity, symbol = np.eye(parts.order), r"$\|e^{tA}\|$" if parts.continuous else r"$\|A^k\|$"
    return system, parts, Start(identity, identity, symbol)


def _unfiltered(system: System, start: Any) -> tuple[System, Any]:
    """Return the system and the start without those filters that have no part in x_k."""
    method, count = system.method, system.algorithm.iterates
    if not (method.smoothers or method.colours):
        return system, start
    if not isinstance(start, str):
        start = points(start, system.problem.labels, count or system.algorithm.order, count > 0)
    sets_all = not count and (start == "any" if isinstance(start, str) else len(start) > 1)
    method = replace(method, smoothers=(), colours=method.colours * sets_all)
    bare = System(method, system.problem, system.name, system.signals)
    return bare, start[: bare.algorithm.order] if sets_all and np.ndim(start) else start


def _of_method(system: System, start: Any) -> tuple[System, Start]:
    """Return the sides for an optlti system, whose x_k is its oldest iterate or else its output."""
    problem, given = system.problem, settable(system.algorithm)
    if not isinstance(start, str):
        return _of_point(system, start, given)
    symbol = r"worst $\|x_k\|$ from a unit state"
    if checks.option("start", start, ("rest", "any")) == "rest":
        given, symbol = system.method.rest_states(), r"worst $\|x_k\| / \|x_0\|$ from rest"
    system, left, right = sides_in_floats(system, given)
    each = Start(left, right, symbol)
    if problem.is_normal:
        return system, each
    nodes = np.eye(problem.spectrum.size)
    if left.tolist() == right.tolist() == [[1]]:  # x_k is the whole state
        return system, Start(nodes, nodes, symbol)
    return system, Start(np.kron(left, nodes), np.kron(right, nodes), symbol, each=each)


def _of_point(system: System, start: Any, given: Array) -> tuple[System, Start]:
    """Return the same for one trajectory, of whose state the columns `given` may be set."""
    order, problem, count = system.algorithm.order, system.problem, system.algorithm.iterates
    if problem.n * order**2 > MAX_TRAJECTORY:
        raise ValueError(
            f"A trajectory of {problem.n:,} coordinates is past the limit of "
            f'{MAX_TRAJECTORY // order**2:,} for a proved peak. Use start="rest" or '
            '"any" for the worst one, or run `simulate(sys, start=..., sigma=0)`.'
        )
    x = points(start, problem.labels, given.shape[1], spare=count > 0).T
    if problem.samples is not None:
        rest = 1 if count or x.shape[1] == 1 else system.method.rest_states()[:, 0].astype(float)
        x = x - problem.minimizer[:, None] * rest
    if problem.is_normal:
        modes, along = problem.decompose(x)
    else:
        modes, along = None, deviations(x) if problem.is_network else x
    early = max(along.shape[1] - given.shape[1], 0)
    lead = tuple(np.hypot.reduce(abs(along[:, :early]), axis=0))
    if along.shape[1] == 1 and (given := system.method.rest_states()).shape[1] > 1:
        raise ValueError(
            f"One point does not set an agent with {given.shape[1]} outputs. Give a row for each "
            f"of its {order} states."
        )
    system, left, right = sides_in_floats(system, given)
    states, symbol = along[:, early:] @ right.T, r"$\|x_k\|$"
    if modes is not None:
        return system, Start(left, states[..., None], symbol, modes, lead)
    sides = np.kron(left, np.eye(problem.spectrum.size)), states.T.reshape(-1, 1)
    return system, Start(*sides, symbol, None, lead, nodes=(left, states))


def points(start: Any, labels: Sequence[Any], needed: int, spare: bool) -> Array:
    """Return as rows one point with these coordinates, the `needed` ones, or if `spare` more."""
    rows, n = checks.real_array("start", _in_order(start, labels)), len(labels)
    shape = rows.shape
    if rows.ndim < 2 or shape == (n, 1):
        rows = rows.reshape((-1, 1) if n == 1 else (1, -1))
    enough = len(rows) in (1, needed) or (spare and len(rows) > needed)
    if rows.shape[1:] != (n,) or not enough:
        several = f", or the {needed} of the state, oldest first" * (needed > 1)
        raise ValueError(f"start has shape {shape}; give one point of length {n}{several}.")
    return rows


def _in_order(start: Any, labels: Sequence[Any]) -> Any:
    """Put a pandas Series, or each of several, in the order of the problem's own labels."""
    if isinstance(start, tuple | list) and len(start) and hasattr(start[0], "reindex"):
        return [_in_order(point, labels) for point in start]
    if not hasattr(start, "reindex") or start.ndim != 1:
        return start
    if set(start.index) == set(labels):
        return start.loc[list(labels)]
    if not isinstance(labels, range) and list(start.index) != list(range(len(labels))):
        raise ValueError("The index of start differs from `problem.labels`; give the same labels.")
    return start


def _of_plain(parts: Route, start: Any) -> Start:
    """Return the sides for a plain system, whose x_k is its output."""
    C = parts.sample(1)[0][0].C[0] if parts.order else np.zeros((1, 0))
    if isinstance(start, str):
        checks.option("For a plain system, start", start, ("any",))
        return Start(C, np.eye(parts.order), "worst output from a unit state")
    state = checks.finite_array("start", start).reshape(-1, 1)
    if len(state) != parts.order:
        raise ValueError(f"start has {len(state)} entries; give the {parts.order} of the state.")
    return Start(C, state, "norm of the output")
