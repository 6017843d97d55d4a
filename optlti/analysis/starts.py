"""What the hump measures for each kind of start: the norm of left · Aᵏ · right."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from optlti.algorithms.method import Method
from optlti.algorithms.rest import rest_state
from optlti.analysis.reduction import Route
from optlti.core import checks
from optlti.core.checks import Array
from optlti.numerics.exact import rationals
from optlti.spectra.matrices.unsymmetric import deviations
from optlti.spectra.modes import Modes
from optlti.systems.blocks import Blocks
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


def unfiltered(system: Model, start: Any) -> tuple[Model, Any]:
    """Return the system and the start without those filters that have no part in x_k."""
    if (
        start is None
        or not isinstance(system, System)
        or system.algorithm is system.method.algorithm
    ):
        return system, start
    method, sets_all = system.method, isinstance(start, str) and start == "any"
    if not isinstance(start, str):
        count = system.algorithm.iterates
        start = points(start, system.problem.labels, count or system.algorithm.order, count > 0)
        sets_all = len(start) > 1
    sets_all &= not system.algorithm.iterates
    if not (method.smoothers or (method.colours and not sets_all)):
        return system, start
    method = replace(method, smoothers=(), colours=method.colours * sets_all)
    bare = System(method, system.problem, system.name, system.signals)
    return bare, start[: bare.algorithm.order] if sets_all and np.ndim(start) else start


def of(system: Model, parts: Route, start: Any) -> Start:
    """Return what the hump of a system measures from this start."""
    if start is None:
        identity = np.eye(parts.order)
        return Start(identity, identity, r"$\|e^{tA}\|$" if parts.continuous else r"$\|A^k\|$")
    return _of_method(system, start) if isinstance(system, System) else _of_plain(parts, start)


def exact_sides(method: Method) -> tuple[Array, dict[str, Array]]:
    """Return the row that reads x_k from the state, and the columns that span each named start."""
    algorithm = method.driven
    given = rationals(np.eye(algorithm.order))[:, : algorithm.iterates or None]
    return _reading(method), {"rest": rest_state(algorithm)[:, None], "any": given}


def _reading(method: Method) -> Array:
    """Return the rows that read x_k. Filters on the noise or the output have no part in it."""
    algorithm, order = method.algorithm, method.driven.order
    if algorithm.iterates:
        return rationals(np.eye(1, order))
    gradient, output = algorithm.places
    output = gradient if method.output == "velocity" else output
    if any(algorithm.matrix[output, gradient].flat):
        raise ValueError(
            "This system's output depends on the gradient directly, and `start` follows a fixed "
            "view of the state. Leave `start` out, or run `simulate(sys, start=..., sigma=0)`."
        )
    return algorithm.matrix[output, : algorithm.order] @ rationals(np.eye(algorithm.order, order))


def _of_method(system: System, start: Any) -> Start:
    """Return the sides for an optlti system, whose x_k is its oldest iterate or else its output."""
    algorithm, problem, count = system.algorithm, system.problem, system.algorithm.iterates
    left, given = _reading(system.method).astype(float), np.eye(algorithm.order)[: count or None]
    nodes = np.eye(0 if problem.is_normal else problem.spectrum.size)
    if isinstance(start, str):
        right, symbol = given.T, r"worst $\|x_k\|$ from a unit state"
        if checks.option("start", start, ("rest", "any")) == "rest":
            right, symbol = system.method.rest_states(), r"worst $\|x_k\| / \|x_0\|$ from rest"
        each = Start(left, right, symbol)
        if problem.is_normal:
            return each
        if left.tolist() == right.tolist() == [[1]]:  # x_k is the whole state
            return Start(nodes, nodes, symbol)
        return Start(np.kron(left, nodes), np.kron(right, nodes), symbol, each=each)
    if problem.n * algorithm.order**2 > MAX_TRAJECTORY:
        raise ValueError(
            f"A trajectory of {problem.n:,} coordinates is past the limit of "
            f'{MAX_TRAJECTORY // algorithm.order**2:,} for a proved peak. Use start="rest" or '
            '"any" for the worst one, or run `simulate(sys, start=..., sigma=0)`.'
        )
    x = points(start, problem.labels, len(given), spare=count > 0).T
    if problem.samples is not None:
        rest = 1 if count or x.shape[1] == 1 else system.method.rest_states()[:, 0]
        x = x - problem.minimizer[:, None] * rest
    if problem.is_normal:
        modes, along = problem.decompose(x)
    else:
        modes, along = None, deviations(x) if problem.is_network else x
    early = max(along.shape[1] - len(given), 0)
    lead = tuple(np.hypot.reduce(abs(along[:, :early]), axis=0))
    if along.shape[1] == 1 and len(given := system.method.rest_states().T) > 1:
        raise ValueError(
            f"One point does not set an agent with {len(given)} outputs. Give a row for each of "
            f"its {algorithm.order} states."
        )
    states = along[:, early:] @ given
    if modes is None:
        sides = np.kron(left, nodes), states.T.reshape(-1, 1)
        return Start(*sides, r"$\|x_k\|$", None, lead, nodes=(left, states))
    return Start(left, states[..., None], r"$\|x_k\|$", modes, lead)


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
