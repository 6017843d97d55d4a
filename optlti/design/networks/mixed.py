"""The variance after one more edge or leader where the modes mix, as a sum over frequencies."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.design.networks.candidates import Batch, Choice, Listed, incidence
from optlti.design.networks.frequencies import Frequencies, Panel, eigenbasis
from optlti.design.networks.mirrors import Mirrors, covariances
from optlti.design.networks.quadrature import EXACT, ROUGH, Quadrature
from optlti.design.networks.resonant import Resonant, suits
from optlti.design.networks.setting import Setting
from optlti.design.networks.shortlist import checked, confirmed, edge_features, screened
from optlti.design.networks.updates import Scores, Updates

#: The nanoseconds that a pass may spend on exact scores, and the candidates that always may.
_EFFORT, _SHORTLIST = 2e8, 120

#: Past this many nodes, not all pairs get a rough score, but this multiple of those candidates.
_ALL_PAIRS, _ROUGHLY = 300, 3

#: The scores of a pass that may always be checked by the changed network's own modes.
_CHECKED = 4

#: The most λ at which the poles are followed, on up to 200 nodes.
_PROBES = 20_000

#: With fewer rough frequencies than this for each state of a mode, all pairs are scored as a table.
_TABLE = 60

#: The candidates that get a rough score at a time.
_RUN = 2048


class _Modes(NamedTuple):
    """The eigenvalues and eigenvectors of Λ, and in that basis BBᵀ and CᵀC, scaled to one."""

    values: Array
    V: Array
    W: Array
    M: Array
    #: The product of the two scales.
    unit: float


class ByFrequencies(Updates):
    """For any B and C. Of too many candidates, only those that may win get an exact score.

    All get a rough one unless they are all the pairs of many nodes.
    """

    def __init__(
        self, setting: Setting, leaders: bool, span: tuple[float, float], batches: Sequence[Batch]
    ) -> None:
        super().__init__(setting, leaders, span)
        self._laplacian, n = setting.topology.laplacian().toarray(), setting.size
        self._candidates = Listed(np.vstack([x.ends[~x.barred(())] for x in batches]), n)
        self._is_thorough = n <= _ALL_PAIRS or all(isinstance(x, Listed) for x in batches)
        self._frequencies = Frequencies(setting.loop, setting.problem.L)
        ends = np.array([setting.problem.m, setting.problem.L])
        self._by_poles = suits(self._frequencies, ends, leaders)
        self._doubts: list[str] = []
        self._panels, self._variance = cache(self._resolving), cache(self._direct)
        self._modes = lru_cache(1)(self._decomposed)
        low, high = span
        if leaders and setting.leaderless:
            # With a node held, the sum of all 1/λ is that of its resistances to the others.
            inverse = np.linalg.inv(self._laplacian + high / n).diagonal()
            low = max(low, 0.97 / (n * inverse.max() + inverse.sum()))
        #: The least λ, and the share by which one is taken to stay clear of a border.
        self._low, self._clearance = low, float(np.clip(low / high / 100, 1e-11, 1e-4))
        nodes, fewer = (sum(count for *_, count in x) for x in self._panels(self._clearance))
        #: Whether all pairs are scored sooner a frequency at a time.
        self._by_table = not self._by_poles or fewer < _TABLE * max(2, setting.loop.order)
        each = n * (20 * nodes + 4 * n) if not self._by_poles else (n + 60) * (nodes + n) / 2
        self._most = max(_SHORTLIST, int(_EFFORT / each))
        self.cost = 2e6 + each * (100 + min(self._candidates.size, 4 * self._most))

    def _resolving(self, clearance: float) -> list[list[Panel]]:
        """Return the panels for exact scores and for rough ones, for λ this near to a border."""
        setting, gaps = self._setting, np.geomspace(clearance, 0.1, 20)
        near = [end * (1 - sign * gaps) for end, sign in self._borders]
        probes = np.unique(np.concatenate([np.geomspace(self._low, self._span[1], 100), *near]))
        ranges = [probes[(a < probes) & (probes < b)] for a, b in setting.stable] or [probes]
        most = min(_PROBES, 200 * _PROBES // setting.size)
        most //= 1 if self._by_poles else max(4, setting.loop.order // 4)
        angles, is_resolved = self._frequencies.swept(ranges, most)
        if not is_resolved:
            self._doubts.append("by coarse scores, as the damping is so light")
        return [self._frequencies.panels(angles, x) for x in (EXACT, ROUGH)]

    def _decomposed(self, chosen: frozenset[Choice]) -> _Modes:
        X = incidence(sorted(chosen), self._setting.size)
        kept = ~X.any(axis=1) if self._leaders else np.ones(len(X), dtype=bool)
        laplacian = (self._laplacian + X @ X.T)[np.ix_(kept, kept)]
        values, vectors = eigenbasis(laplacian, self._setting.leaderless and not self._leaders)
        V = np.zeros((len(X), len(values)))
        V[kept] = vectors
        W, M = (S.T @ S for S in self._setting.along(V))
        noise, output = (S.diagonal().max() or 1.0 for S in (W, M))
        return _Modes(values, V, W / noise, M / output, noise * output)

    def _direct(self, chosen: frozenset[Choice]) -> float:
        """Return the variance after these choices, from the changed network's own modes."""
        values, _, W, M, unit = self._modes(chosen)
        if self._unstable(values):
            return math.inf
        return unit * float(np.vdot(covariances(self._frequencies, values).K, W * M))

    def after(self, chosen: Sequence[Choice]) -> Iterator[Scores]:
        batch, today = self._candidates, frozenset(chosen)
        values, V, *_ = modes = self._modes(today)
        # An eigenvalue that is on a border counts as just past it.
        shifted = values.copy()
        for end, sign in self._borders:
            shifted[abs(values - end) < 1e-12 * end] = end * (1 + sign * 1e-9)
        gaps = [values - end + sign * 1e-12 * end for end, sign in self._borders]
        denominators = [batch.forms((V / gap) @ V.T) + (not self._leaders) for gap in gaps]
        apart = ~self._are_stable(shifted)
        unstable = self._count(int(apart.sum()), denominators, batch.size)
        places = np.flatnonzero(~batch.barred(chosen))
        if len(places) > self._most:
            places = places[unstable[places] == unstable[places].min()]
        if len(lost := places[unstable[places] > 0]):
            # These have no variance. The more they act on the most unstable modes, the better.
            excess = (
                abs(np.array([*gaps, values + self._span[1]])).min(axis=0)[apart] / self._span[1]
            )
            reach = batch[lost].forms((V[:, apart] * excess) @ V[:, apart].T)
            yield batch[lost], unstable[lost], excess.sum() - reach
        if not len(places := places[unstable[places] == 0]):
            return
        joins = self._leaders and self._setting.leaderless and not chosen
        apart[0] |= joins
        batch, now, changes = self._scored(batch[places], modes, apart, joins)
        # A score is a difference, which loses its digits where a choice removes most of J.
        J, noise = modes.unit * (now + changes), 1e-15 * modes.unit * now * (not joins)
        most = max(_CHECKED, int(_EFFORT / (1e6 + len(V) ** 3)))
        if not checked(J, lambda k: self._variance(today | {batch.choice(k)}), most, noise):
            self._doubts.append("by scores too coarse to tell the best few apart")
        yield batch, np.zeros(batch.size, dtype=unstable.dtype), J

    def _scored(
        self, batch: Listed, modes: _Modes, apart: Array, joins: bool
    ) -> tuple[Listed, float, Array]:
        """Return the candidates that may win, a variance, and what each of them adds to it."""
        values, V, W, M, _ = modes
        # A change cancels today's poles, so those have to be resolved too.
        nearest = abs(values[~apart, None] / [end for end, _ in self._borders] - 1).min(initial=1)
        panels = self._panels(min(self._clearance, 10.0 ** math.floor(math.log10(nearest) - 1)))
        mirrors = Mirrors(self._frequencies, values, apart) if self._by_poles else None

        def by_rule(is_rough: bool) -> Quadrature:
            return Quadrature(
                self._frequencies.rule(panels[is_rough]), values, W, M, is_rough, joins
            )

        def scores(scorer: Quadrature | Resonant, batch: Listed) -> Callable[[Array], Array]:
            return lambda some: scorer.changes(batch[some].along(V), self._leaders)

        exact, rough = (
            Resonant(mirrors, panels[x], W, M, x) if mirrors else by_rule(x) for x in (False, True)
        )
        if batch.size <= self._most:
            return batch, exact.variance, exact.changes(batch.along(V), self._leaders)
        if self._is_thorough and self._by_table and batch.size > 10 * len(V):
            first, second = np.minimum(batch.ends, len(V)).T
            guesses = by_rule(True).table(np.vstack([V, 0 * values]))[first, second]
        elif self._is_thorough or batch.size <= _ROUGHLY * self._most:
            runs = np.array_split(np.arange(batch.size), math.ceil(batch.size / _RUN))
            guesses = np.hstack([*map(scores(rough, batch), progress(runs, "candidates"))])
        else:
            self._doubts.append("from a shortlist, which may lack the best")
            ends = {end for each in self._setting.stable for end in each if end < math.inf}
            points = [0.0, -math.sqrt(math.prod(self._span)), *sorted(ends - {0})]
            B, C = self._setting.along(V)
            features = edge_features(rough.covariances(), B, C, batch, V, points)
            seen, guesses = screened(features, scores(rough, batch), _ROUGHLY * self._most)
            batch = batch[seen]
        seen, changes = confirmed(guesses, scores(exact, batch), self._most)
        return batch[seen], exact.variance, changes

    @property
    def caveat(self) -> str:
        return "; ".join(dict.fromkeys(self._doubts))
