"""The variance after one more edge or leader, for every candidate, by rank-one updates.

An edge e turns each resolvent R into R − ReeᵀR/(1 + eᵀRe), and a leader does so without the 1.
The sign of that denominator also says whether an eigenvalue has crossed the resolvent's pole.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.design.networks.candidates import Batch, Choice, incidence
from optlti.design.networks.resolvents import PartialFractions, Resolvent
from optlti.design.networks.setting import Setting

#: A batch of candidates, how many modes each leaves unstable, and the variance with it.
Scores: TypeAlias = tuple[Batch, Array, Array]

#: A denominator this small puts an eigenvalue on the boundary.
_MARGINAL = 1e-9


def eigenvalue_range(setting: Setting, leaders: bool, count: int) -> tuple[float, float]:
    """Return a range that holds every eigenvalue after any `count` leaders or edges."""
    m, L = setting.problem.m, setting.problem.L
    low = m / setting.size if leaders and setting.leaderless else m
    return 0.97 * low, 1.013 * (L if leaders else L + 2 * count)


class Updates(ABC):
    """Scores for new leaders, or for new edges, that keep the eigenvalues in the range `span`."""

    #: About the number of nanoseconds that a pass over the candidates takes.
    cost: float

    def __init__(self, setting: Setting, leaders: bool, span: tuple[float, float]) -> None:
        self._setting, self._leaders, self._span = setting, leaders, span
        ends = [(end, sign) for x in setting.stable for end, sign in zip(x, (-1, 1), strict=True)]
        #: The λ at which stability changes, with 1 where it is lost on the way up, else −1.
        self._borders = [(end, sign) for end, sign in ends if span[0] < end < span[1]]
        self._low_is_unstable = self._unstable(np.array(span[:1]))

    @abstractmethod
    def after(self, chosen: Sequence[Choice]) -> Iterator[Scores]:
        """Yield the scores of what might be added to these choices."""

    @property
    def caveat(self) -> str:
        """What the result has to say about the scores."""
        return ""

    def _are_stable(self, values: Array) -> Array:
        return np.searchsorted(np.ravel(self._setting.stable), values.clip(self._span[0])) % 2 == 1

    def _unstable(self, values: Array) -> int:
        return int((~self._are_stable(values)).sum())

    def _count(self, before: int, denominators: Sequence[Array], size: int) -> Array:
        """Return the unstable modes after each candidate, from its denominator at each border."""
        count = np.full(size, before - self._leaders * self._low_is_unstable, dtype=np.int32)
        for (end, sign), found in zip(self._borders, denominators, strict=True):
            # An edge lifts an eigenvalue over the border, and a leader takes one away from there.
            worse = -sign if self._leaders else sign
            crossed = (
                found > -worse * _MARGINAL / end if self._leaders else found < worse * _MARGINAL
            )
            (np.add if worse > 0 else np.subtract)(count, crossed, out=count)
        return count


class _Term(NamedTuple):
    """c·trace(WR) for the resolvent R at a pole, with RWR."""

    pole: complex
    c: complex
    trace: complex
    R: Array
    squared: Array
    #: RW times a column of ones.
    toward_average: Array


class ByResolvents(Updates):
    """For J = trace(W·f(Λ)): a few resolvents of today's Λ, and Woodbury's formula."""

    def __init__(
        self,
        setting: Setting,
        leaders: bool,
        span: tuple[float, float],
        batches: Sequence[Batch],
        f: PartialFractions,
    ) -> None:
        super().__init__(setting, leaders, span)
        S, laplacian, n = setting.shaped, setting.topology.laplacian(), setting.size
        #: Whether the average joins the modes, as it does with a first leader.
        self._joins = leaders and setting.leaderless
        self._batches, self._constant = batches, f.constant
        self._energy = setting.energy(setting.leaderless and not leaders)
        self._own = np.ones(n) if S is None else (S * S).sum(axis=1)
        self._ones = np.ones(n) if S is None else S @ S.sum(axis=0)
        terms, self._at_borders = dict(f.terms), []
        for end, _ in self._borders:
            pole = next(
                (x for x in terms if not x.imag and math.isclose(x.real, end, rel_tol=1e-13)), end
            )
            terms.setdefault(pole, 0.0)
            self._at_borders.append(list(terms).index(pole))
        self._terms = []
        for pole, c in progress(terms.items(), "resolvents"):
            resolvent = Resolvent(laplacian, setting.problem.spectrum, pole)
            trace, squared = resolvent.weighted(S)
            self._terms.append(
                _Term(pole, c, trace, resolvent.R, squared, resolvent.R @ self._ones)
            )
        self._today = self._joins * self._low_is_unstable
        if not setting.is_stable(setting.problem.spectrum):
            values = np.linalg.eigvalsh(laplacian.toarray())[int(setting.leaderless) :]
            self._today += self._unstable(values)
        self.cost = len(terms) * (1.5e5 + 15 * sum((~x.barred(())).sum() for x in batches))

    def after(self, chosen: Sequence[Choice]) -> Iterator[Scores]:
        X = incidence(chosen, self._setting.size)
        J = self._constant * (self._energy - self._leaders * (self._own @ X).sum())
        count = self._today - self._leaders * self._low_is_unstable * len(chosen)
        try:
            parts = [self._woodbury(term, X) for term in self._terms]
        except np.linalg.LinAlgError:  # an eigenvalue is on a border, which is a dead end
            yield from (
                (x, np.full(x.size, len(X)), np.full(x.size, np.inf)) for x in self._batches
            )
            return
        J += sum((term.c * part[0]).real for term, part in zip(self._terms, parts, strict=True))
        for (_, sign), index in zip(self._borders, self._at_borders, strict=True):
            negative = int((np.linalg.eigvalsh(parts[index][1]) < 0).sum())
            count += sign * (negative - self._leaders * len(chosen))
        for batch in self._batches:
            found, denominators = np.full(batch.size, J), []
            if self._leaders:
                found -= self._constant * batch.products(self._own[:, None], np.ones((len(X), 1)))
            for term, (_, _, U, A, B) in zip(self._terms, parts, strict=True):
                below, above = batch.forms(term.R), batch.forms(term.squared)
                if chosen:
                    below -= batch.products(U, A)
                    above -= batch.products(A, B)
                elif self._joins:
                    above, below = self._first_leader(term, batch, above, below)
                if not self._leaders:
                    below += 1
                denominators.append(below)
                above /= below
                above *= term.c
                found -= above.real
            at_borders = [denominators[k] for k in self._at_borders]
            yield batch, self._count(count, at_borders, batch.size), found

    def _woodbury(self, term: _Term, X: Array) -> tuple[complex, Array, Array, Array, Array]:
        """Return the new trace(WR), M, and U, A, B: R loses UAᵀ = UM⁻¹Uᵀ, and RWR's forms ABᵀ."""
        rows = np.flatnonzero(X.any(axis=1))
        U, Z = term.R[rows].T @ X[rows], term.squared[rows].T @ X[rows]
        M, gram = X.T @ U + np.eye(X.shape[1]) * (not self._leaders), X.T @ Z
        if self._joins and len(rows):  # the average is one more column, with the resolvent −1/pole
            edge, ones = X.T @ term.toward_average, np.ones(X.shape[1])
            M = np.block([[M, ones[:, None]], [ones, np.array(len(X) * term.pole)]])
            gram = np.block([[gram, edge[:, None]], [edge, self._ones.sum()]])
            U, Z = np.c_[U, np.ones(len(X))], np.c_[Z, term.toward_average]
        inverse = np.linalg.inv(M)
        own = inverse.diagonal()[: X.shape[1]] / (self._span[1] if self._leaders else 1)
        if abs(own).max(initial=0) * _MARGINAL > 1:
            raise np.linalg.LinAlgError
        A = U @ inverse
        return term.trace - (inverse * gram).sum(), M, U, A, 2 * Z - A @ gram

    def _first_leader(self, term: _Term, batch: Batch, s: Array, r: Array) -> tuple[Array, Array]:
        """Return what the trace loses as a fraction, from the M of order two that each node has."""
        corner = self._setting.size * term.pole
        ones = np.ones((self._setting.size, 1))
        edge = batch.products(term.toward_average[:, None], ones)
        scale = corner or 1.0
        return (corner * s - 2 * edge + r * self._ones.sum()) / scale, (corner * r - 1) / scale
