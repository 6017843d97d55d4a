"""The one search: a scan, descents from its best points, and a check on the real problem."""

from contextlib import suppress

import numpy as np

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.design.descent import FINE, Descent
from optlti.design.family import Family, Rank
from optlti.design.figures import MEASURES, Goal, logarithm, unit
from optlti.design.landscape import REFUSED, Landscape, Levels
from optlti.design.surrogate import Surrogate
from optlti.systems.plain import Model
from optlti.systems.system import own_system

#: The most times that the surrogate is corrected, at a proposal and at the best point of a scan.
_ROUNDS, _SCANS = 16, 4

#: Each start is first followed to this accuracy.
_COARSE = 1e-4


def best(family: Family, goal: Goal) -> Model | None:
    """Return the best member that meets the limits, or None if none was found."""
    shared, found = family.factory.shared, family.named()
    if goal.must_be_stable:  # under a minibatch, that is far quicker to tell than the rate
        found = [model for model in found if getattr(shared.moments(model), "stable", True)]
    named = len(found := [model for model in found if goal.is_met(model)])
    is_known = found and goal.objective == "rate" and family.keeps_rate
    if not is_known and (regions := family.scan()):
        with progress(None, "tuning") as shown, np.errstate(all="ignore"):
            land = Landscape(family, _surrogate(family, np.vstack(regions)), shown)
            for x in _proposals(land, regions, goal):
                found += [model for model in family.results(land.at(x)) if goal.is_met(model)]
    if goal.objective == "hinf" and found[named:] and (gains := shared.gains(found[named])):
        # The stand-in gives the latest proposal its true peak, and every other member no more.
        seen = [gains.pieces(own_system(model, "tune")).max() for model in found]
        least = seen[named] * (1 - FINE)
        found = [x for k, x in enumerate(found) if k == named or seen[k] < least]
    if len(found) < 2:
        return found[0] if found else None
    measure = (MEASURES | {"variance": shared.variance})[goal.objective]
    scores = [logarithm(goal.objective, measure(model)) for model in found]
    tie = min(scores) + FINE * unit(goal.objective, min(scores))
    return next(model for model, score in zip(found, scores, strict=True) if score <= tie)


def _surrogate(family: Family, points: Array) -> Surrogate:
    """Model it on the first member that can be built; if none can, the last refusal stands."""
    for x in points[:-1]:
        with suppress(ValueError):
            first = family.build(x)
            break
    else:
        first = family.build(points[-1])
    return Surrogate(first, getattr(first, "problem", None) is family.factory.problem)


def _proposals(land: Landscape, regions: list[Array], goal: Goal) -> list[Array]:
    """Return the optimum of the surrogate, again after each correction; the last comes first."""
    surrogate, levels = land.surrogate, land.surrogate.levels(goal)
    scan, starts = _batch_starts if surrogate.resolution else _starts, list[Array]()
    for _ in range(_SCANS):
        earlier, starts = starts, scan(land, regions, goal.objective, levels)
        if not starts:
            raise land.refusal or ValueError("No member of the family could be measured.")
        if np.array_equal(earlier[:1], starts[:1]) or not surrogate.taught(
            land.at(starts[0]), goal
        ):
            break
        land.forget()
    tolerance = FINE if land.family.is_quick else _COARSE
    if goal.objective == "settling":  # it jumps, so the fastest member is the better guide
        fastest = [_settled(land, x, "rate", levels, tolerance) for x in starts]
        guide = min(fastest, key=lambda one: one[0])[1]
        both = zip(starts[:2], fastest, strict=False)
        starts = [guide, *(y if _is_behind(land, x, guide, levels) else x for x, (_, y) in both)]
    ends = [_settled(land, x, goal.objective, levels, tolerance) for x in starts]
    if goal.objective == "rate" and (leader := min(rank for rank, _ in ends)) < (0, 0):
        # The rate can be level for a long way, and then fall steeply to critical damping.
        for x in _starts(land, land.family.faster(1.01 * leader[1]), goal.objective, levels)[:2]:
            ends.append(_settled(land, x, goal.objective, levels, tolerance))
    ends.sort(key=lambda one: one[0])
    for count in range(_ROUNDS):  # a lower bound may flatter the leader
        rank, x = ends[0]
        if surrogate.taught(land.at(x), goal):
            land.forget()
        elif not count:
            break
        descent = Descent(land, goal.objective, levels)
        if descent.gain(rank, descent.rank(x)) > -_COARSE:
            break
        ends[0] = _settled(land, x, goal.objective, levels, tolerance)
        ends.sort(key=lambda one: one[0])
    proposals: list[Array] = []
    for count in range(_ROUNDS):
        rank, x = ends[0]
        is_rate = goal.objective == "rate" and not surrogate.resolution
        if is_rate and surrogate.is_rough(land.at(x), "rate"):  # it may lie further along a cusp
            x = Descent(land, "rate", levels, is_strict=False)(x)[1]
        if tolerance > FINE or count:
            rank, x = _settled(land, x, goal.objective, levels, FINE)
        if rank[0]:
            if len(ends) == 1 or not count:
                break
            del ends[0]
            continue
        if _is_rough(land, x, goal.objective, levels):
            descent = Descent(land, goal.objective, levels)
            for _ in range(4):
                before, (rank, x) = rank, descent.polished(x)
                if descent.gain(before, rank) < descent.least_gain:
                    break
                rank, x = descent(x)
        ends[0] = rank, x
        proposals.insert(0, x)
        bounds = surrogate.bounds(point := land.at(x), goal)
        if not surrogate.corrected(point, goal, count >= _ROUNDS - 4):
            # With bounds, the earlier ones rested on less, and each would cost a full analysis.
            return [x] if bounds else proposals
        land.forget()
        if surrogate.bounds(point, goal) != bounds:  # it may have misled the scan too
            return _proposals(land, regions, goal)
    return proposals


def _starts(land: Landscape, regions: list[Array], objective: str, levels: Levels) -> list[Array]:
    """Return the points to descend from, the best first."""
    found: list[tuple[Rank, Array]] = []
    for points in regions:
        ranks = land.ranks(points, objective, levels)
        found += [(ranks[i], points[i]) for i in land.family.starts(points, ranks)]
    return [x for rank, x in sorted(found, key=lambda one: one[0]) if rank != REFUSED]


def _batch_starts(
    land: Landscape, regions: list[Array], objective: str, levels: Levels
) -> list[Array]:
    """Under a minibatch a rate or a variance has one valley, and another at critical damping.

    The variance falls steeply into that, where the mean must be a little faster than asked.
    """
    faster, most = land.family.faster(1.1 * levels.get("rate", 0) or -1e-12), None
    if faster and objective in ("variance", "rate") and set(levels) == {"rate"}:
        points, most = np.vstack(regions), 1
        found = (land.slack(x, [("rate", 0.0, True)]) for x in points)  # far quicker than a rate
        if any(stable := [one is not None and bool(one[0].min() > 0) for one in found]):
            regions = [points[stable]]
    starts = _starts(land, regions, objective, levels)[:most]
    is_limited = objective == "variance" and levels.get("rate")
    return starts + _starts(land, faster if is_limited else [], objective, levels)[:2]


def _is_behind(land: Landscape, x: Array, guide: Array, levels: Levels) -> bool:
    """Return whether a point settles so much later than the guide that a descent is slow."""
    broken, level = land.rank(guide, "settling", levels)
    if broken or land.rank(x, "rate", levels)[0]:
        return False
    is_hopeless = land.surrogate.is_hopeless(land.at(x), "settling", level)
    return is_hopeless or land.rank(x, "settling", levels)[1] > level + 2


def _settled(
    land: Landscape, x: Array, objective: str, levels: Levels, tolerance: float
) -> tuple[Rank, Array]:
    """Meet the limits one after another, and then descend in the objective."""
    names = list(levels)
    for index, name in enumerate(names):
        if land.rank(x, objective, levels)[0] == len(names) - index:
            kept = {key: levels[key] for key in names[:index]}
            descent = Descent(land, name, kept, levels[name])
            rank, x = descent(x, max(tolerance / 100, FINE))
            is_short = rank[1] > levels[name] and rank != REFUSED
            if is_short and land.surrogate.is_rough(land.at(x), name):
                x = descent.polished(x)[1]
    return Descent(land, objective, levels)(x, tolerance)


def _is_rough(land: Landscape, x: Array, objective: str, levels: Levels) -> bool:
    """Return whether a descent may have stopped at a kink that it could not see."""
    point, surrogate = land.at(x), land.surrogate
    return surrogate.is_rough(point, objective) or any(
        surrogate.is_rough(point, name)
        and level - surrogate.pieces(point, name).max() < 0.1 * unit(name, level)
        for name, level in levels.items()
        if not (name == "rate" and surrogate.resolution)  # a minibatch rounds its corners off
    )
