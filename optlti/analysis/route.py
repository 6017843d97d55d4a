"""The one place that chooses how an analysis reaches a system: which blocks, and which engine."""

from optlti.analysis.by_batches import ByBatches, Diverging
from optlti.analysis.by_modes import ByModes
from optlti.analysis.by_pairs import ByPairs
from optlti.analysis.by_realization import ByRealization
from optlti.analysis.reduction import Route, View
from optlti.core import checks
from optlti.systems.coordinates import response_block, state_block
from optlti.systems.decoupled import split
from optlti.systems.hidden import visible
from optlti.systems.plain import Model
from optlti.systems.stored import whole_block
from optlti.systems.system import System


def _of_system(system: System, engine: str, view: View) -> Route:
    """Go by modes where they stay apart, else by pairs of modes, else by the whole realization."""
    if system.wiring.moments is not None:
        if view == "transfer":
            return ByBatches(system, view, engine)
        if system.form.stable and not system.is_stable:
            return Diverging(system)
        system = system.mean
    problem, one_channel = system.problem, system.algorithm.widths[1:] == (1, 1)
    as_modes = view == "state" or (system.wiring.is_plain and one_channel)
    if view == "poles" or (as_modes and problem.is_normal):
        return ByModes(system, view, engine)
    if view == "transfer" and (problem.is_normal or problem.similarity is not None):
        return ByPairs(system, view, engine).unless_faint()
    return ByRealization(system, view, engine)


def route(system: Model, engine: str, view: View, whole: bool = False) -> Route:
    """Return the way to a figure of `system`; a plain one is kept as one block if `whole`."""
    checks.option("engine", engine, ("auto", "control", "modal"))
    if isinstance(system, System):
        return _of_system(system, engine, view)
    block = {"transfer": response_block, "poles": whole_block, "state": state_block}[view](system)
    parts = [block] if whole else split(block, states_only=view != "transfer")
    if view == "transfer":
        parts = [part.graded(part.C[0], part.B[0]) for part in map(visible, parts)]
    else:
        parts = [part for part in parts if part.order]
    if view == "poles":
        parts = [diagonal for part in parts for diagonal in part.irreducible()]
    return Route(parts, block.continuous, engine != "modal")
