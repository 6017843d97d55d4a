"""The exact realization of a transfer matrix, which has each of its McMillan poles just once."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np

from optlti.core import checks
from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.numerics.exact import Exact, Polynomial

#: An irreducible monic polynomial, as its coefficients from the constant up.
Factor: TypeAlias = tuple[Exact, ...]

#: A numerator and a denominator, and the (output, input) at which they stand.
Ratio: TypeAlias = tuple[Polynomial, Polynomial]
Place: TypeAlias = tuple[int, int]

#: A strictly proper part of one entry, with the factors of its denominator.
Term: TypeAlias = tuple[Place, Ratio, Counter[Factor]]

#: An entry stays whole if its partial fractions are this much larger than it is.
_MAX_CANCELLATION = 30

#: That holds for this many states in all, and this many times the number of entries: the
#: rationals in every entry grow with each state that is linked.
_MAX_LINKED, _MAX_LINKED_WORK = 48, 1200

_ZERO: Ratio = Polynomial(0), Polynomial(1)


def realize(entries: Mapping[Place, Ratio], continuous: bool) -> tuple[Array, int]:
    """Return the exact [[A, B], [C, D]] of a proper transfer matrix, and its order.

    A is block triangular, and its blocks are no larger than a denominator. A factor that cancels
    within an entry adds states that no signal touches, until every denominator divides det(sI − A).
    """
    outputs, inputs = (last + 1 for last in max(entries))
    direct, terms = exact.zeros(outputs, inputs), []
    for place, (above, below) in entries.items():
        direct[place] = (above // below)[0]
        if above % below != 0:
            ratio = _reduced(above % below, below)
            terms.append((place, ratio, _factors(ratio[1])))
    pieces = _separated(terms, continuous)
    parts, poles = [], Counter[Factor]()
    for group, factors in _sharing(pieces):
        parts.append(_part(group, factors, continuous, poles))
    stated = reduce(Counter.__or__, (_factors(below) for _, below in entries.values()))
    for factor, count in (stated - poles).items():
        hidden = exact.companion(_ZERO[0], Polynomial(list(factor)) ** count)
        parts.append((hidden[:-1, :-1], [], []))

    n, done = sum(len(S) - len(rows) for S, rows, _ in parts), 0
    checks.fits("The realization", 20 * n * n, "Give a minimal one, from `control.ss`.")
    matrix = exact.zeros(n + outputs, n + inputs)
    for S, rows, columns in parts:
        states = range(done, done := done + len(S) - len(rows))
        matrix[np.ix_([*states, *(n + i for i in rows)], [*states, *(n + j for j in columns)])] = S
    matrix[n:, n:] = direct
    return matrix, n


def _reduced(above: Polynomial, below: Polynomial) -> Ratio:
    """Return the ratio in lowest terms, with a monic denominator."""
    common = above.gcd(below) * below.leading_coefficient()
    return above // common, below // common


def _sum(first: Ratio, second: Ratio) -> Ratio:
    return _reduced(first[0] * second[1] + second[0] * first[1], first[1] * second[1])


def _factors(polynomial: Polynomial) -> Counter[Factor]:
    found = polynomial.factor()[1]
    return Counter({tuple((q / q.leading_coefficient()).coeffs()): count for q, count in found})


def _roots(coefficients: Sequence[Exact]) -> Array:
    return np.roots([float(min(max(c, -(10**300)), 10**300)) for c in coefficients[::-1]]) + 0j


def _scales(factor: Factor, continuous: bool) -> tuple[Array, Array]:
    """Return roughly the frequency of each root, and its distance from the stability boundary."""
    roots = _roots(factor)
    return (roots.imag, abs(roots.real)) if continuous else (np.angle(roots), abs(1 - abs(roots)))


def _separated(terms: list[Term], continuous: bool) -> list[Term]:
    """Split the terms that share a factor into partial fractions, unless floats would cancel."""
    uses = Counter(factor for *_, factors in terms for factor in factors)
    pieces, room = [], min(_MAX_LINKED, _MAX_LINKED_WORK // max(len(terms), 1))
    for term in terms:
        _, (_, below), factors = term
        if len(factors) == 1 or all(uses[factor] == 1 for factor in factors):
            pieces.append(term)
            continue
        fractions = list(_partial_fractions(term))
        whole = below.degree() <= room and _cancel(fractions, continuous)
        pieces += [term] if whole else fractions
        room -= below.degree() * whole
    return pieces


def _partial_fractions(term: Term) -> Iterator[Term]:
    place, (above, below), factors = term
    for factor, count in factors.items():
        power = Polynomial(list(factor)) ** count
        ratio = above * (below // power).xgcd(power)[1] % power, power
        yield place, ratio, Counter({factor: count})


def _cancel(terms: list[Term], continuous: bool) -> bool:
    """Return whether the terms are far larger than their sum, beside the stability boundary."""
    omega, margins = np.hstack([_scales(q, continuous) for *_, factors in terms for q in factors])
    offset = margins[margins > 0].min(initial=np.inf) if margins.any() else 1
    points = offset / 3 + 1j * np.r_[omega, omega + margins]
    with np.errstate(all="ignore"):
        points = points if continuous else np.exp(points)
        values = np.array([_at(a, points) / _at(b, points) for _, (a, b), _ in terms])
        return not abs(values).sum(axis=0).max() < _MAX_CANCELLATION * abs(values.sum(axis=0)).max()


def _at(polynomial: Polynomial, points: Array) -> Array:
    huge = polynomial.coeffs() and max(map(abs, polynomial.coeffs())) > 10**300
    return points * np.nan if huge else np.polyval([*map(float, polynomial.coeffs()[::-1])], points)


def _sharing(terms: list[Term]) -> Iterator[tuple[dict[Place, Ratio], list[Factor]]]:
    """Yield the sums of terms that are linked by common factors, each with those factors."""
    owner: dict[Factor, int] = {}
    groups: dict[int, list[int]] = {}
    for index, (*_, factors) in enumerate(terms):
        linked = dict.fromkeys(owner[factor] for factor in factors if factor in owner)
        groups[index] = [member for key in linked for member in groups.pop(key)] + [index]
        owner.update({factor: index for member in groups[index] for factor in terms[member][2]})
    for key, members in groups.items():
        group: dict[Place, Ratio] = {}
        for place, ratio, _ in (terms[member] for member in members):
            group[place] = _sum(group[place], ratio) if place in group else ratio
        yield group, [factor for factor, index in owner.items() if index == key]


def _part(
    group: dict[Place, Ratio], factors: list[Factor], continuous: bool, poles: Counter[Factor]
) -> tuple[Array, list[int], list[int]]:
    """Return a minimal realization with its outputs and inputs, and add its `poles`."""
    rows, columns = (sorted(set(indices)) for indices in zip(*group, strict=True))
    if len(group) == 1:
        (ratio,) = group.values()
        poles.update(_factors(ratio[1]))
        return exact.companion(*ratio), rows, columns
    if len(factors) > 1:  # fast poles first: a fast signal made from slow ones would cancel
        factors = sorted(factors, key=lambda factor: -_scales(factor, continuous)[1].min())
    if len(rows) < len(columns):  # a tall matrix seldom needs its inputs mixed
        turned = [[group.get((i, j), _ZERO) for i in rows] for j in columns]
        return _peeled(turned, factors, poles).T, rows, columns
    table = [[group.get((i, j), _ZERO) for j in columns] for i in rows]
    return _peeled(table, factors, poles), rows, columns


def _peeled(G: list[list[Ratio]], factors: list[Factor], poles: Counter[Factor]) -> Array:
    """Realize a strictly proper G by taking one power of one factor q after another off its input.

    Let the columns J of the coefficient of the highest power of 1/q span it, with weights W(s).
    Then G·u = (q·G_J)(W·u/q) + (G − G_J·W)·u. The signals W·u/q take |J|·deg q states, and what
    acts on them and on the other inputs has a McMillan degree that is lower by just as much.
    """
    m, layers = len(G[0]), []
    for factor in factors:
        q = Polynomial(list(factor))
        while power := max(_multiplicity(q, below) for row in G for _, below in row):
            weights = _spanning(_leading(G, q, power), q)
            poles[factor] += len(weights)
            taps = [{j: row[j][0] * q // row[j][1] for j in weights} for row in G]
            G = [[_remainder(row, j, q, weights) for j in range(m)] for row in G]
            layers.append((q, weights, taps))

    n, done = sum(q.degree() * len(weights) for q, weights, _ in layers), 0
    matrix, sources = exact.zeros(n + len(G), n + m), list(range(n, n + m))
    for q, weights, taps in layers:
        d, before = q.degree(), list(sources)
        for j, row in weights.items():
            own = slice(done, done := done + d)
            matrix[own, own] = exact.companion(_ZERO[0], q)[:-1, :-1]
            # In this form the first state is W·u/q, and state k is the proper part of sᵏ times it.
            for source, weight in zip(before, row, strict=True):
                if weight != 0:
                    markov = weight * Polynomial([0] * d + [1]) // q
                    matrix[own, source] = [markov[d - 1 - k] for k in range(d)]
            matrix[n:, own] = [[tap[j][k] for k in range(d)] for tap in taps]
            sources[j] = own.start
    return matrix


def _multiplicity(q: Polynomial, polynomial: Polynomial) -> int:
    count = 0
    while polynomial % q == 0:
        polynomial, count = polynomial // q, count + 1
    return count


def _leading(G: list[list[Ratio]], q: Polynomial, power: int) -> list[list[Polynomial]]:
    """Return the rows of qᵖ·G modulo q that are not zero, each times some unit."""
    top, rows = q**power, []
    for row in G:
        rests = {j: below // top % q for j, (_, below) in enumerate(row) if below % top == 0}
        if rests:
            distinct = {tuple(rest.coeffs()): rest for rest in rests.values()}.values()
            unit = math.prod(distinct)
            rows.append(
                [
                    above * (unit // rests[j]) % q if j in rests else _ZERO[0]
                    for j, (above, _) in enumerate(row)
                ]
            )
    return rows


@np.errstate(all="ignore")
def _spanning(rows: list[list[Polynomial]], q: Polynomial) -> dict[int, list[Polynomial]]:
    """Return columns that span the others modulo q, each with its weight in every column.

    This is Gauss–Jordan elimination without fractions. Pivots that are large at every root of q
    keep the weights small.
    """
    pivots: dict[int, int] = {}
    previous, width, roots = Polynomial(1), len(rows[0]), _roots(q.coeffs())
    while free := [
        (np.nan_to_num(abs(_at(rest, roots))).min(), max(map(abs, rest.coeffs())), i, j)
        for i, row in enumerate(rows)
        if i not in pivots.values()
        for j, entry in enumerate(row)
        if entry != 0 and (rest := entry % q) != 0
    ]:
        *_, i, j = max(free)
        top = rows[i]
        rows = [
            row
            if k == i
            else [(x * top[j] - row[j] * y) // previous for x, y in zip(row, top, strict=True)]
            for k, row in enumerate(rows)
        ]
        pivots[j], previous = i, top[j]
    mixed = any(rows[i][k] != 0 for i in pivots.values() for k in range(width) if k not in pivots)
    inverse = (previous % q).xgcd(q)[1] if mixed else _ZERO[0]
    return {
        j: [Polynomial(1) if k == j else rows[i][k] * inverse % q for k in range(width)]
        for j, i in sorted(pivots.items())
    }


def _remainder(
    row: list[Ratio], column: int, q: Polynomial, weights: dict[int, list[Polynomial]]
) -> Ratio:
    """Return the strictly proper part of one entry of q·G_J, or of G − G_J·W."""
    above, below = row[column]
    if column in weights:
        return _reduced(above * q % below, below)
    for j, weight in weights.items():
        if weight[column] != 0 and row[j][0] != 0:
            above, below = _sum((above, below), (-row[j][0] * weight[column], row[j][1]))
    return above % below, below
