"""The variance after one more edge or leader where the modes mix, as a sum over frequencies."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.design.networks.candidates import Batch, Choice, Listed, incidence
from optlti.design.networks.frequencies import Covariances, Frequencies, Panel, eigenbasis
from optlti.design.networks.mirrors import Mirrors, Resonant, suits
from optlti.design.networks.setting import Setting
from optlti.design.networks.transfer import EXACT, ROUGH, Transfer
from optlti.design.networks.updates import Scores, Updates

#: The nanoseconds that a pass may spend on exact scores, and the candidates that always may.
_EFFORT, _SHORTLIST = 2e8, 120

#: Past this many nodes, not all pairs get a rough score, but this multiple of those candidates.
_ALL_PAIRS, _ROUGHLY = 300, 3

#: The exact scores that first show how far the rough ones are off, and the margin over that.
_FIRST, _MARGIN = 12, 4

#: The most λ at which the poles are followed, on up to 200 nodes.
_PROBES = 20_000

#: With fewer rough frequencies than this for each state of a mode, all pairs are scored as a table.
_TABLE = 60

#: The candidates that get a rough score at a time.
_RUN = 2048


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
        frequencies = self._frequencies = Frequencies(setting.loop, setting.problem.L)
        self._by_poles, most = suits(setting.loop, leaders), min(_PROBES, 200 * _PROBES // n)
        angles, is_resolved = frequencies.swept(
            self._probes(), most if self._by_poles else most // max(4, setting.loop.order // 4)
        )
        self._doubts = [] if is_resolved else ["by coarse scores, as the damping is so light"]
        #: The panels for exact scores, and those for rough ones.
        self._panels = [frequencies.panels(angles, x) for x in (EXACT, ROUGH)]
        nodes, fewer = (sum(count for *_, count in panels) for panels in self._panels)
        #: Whether all pairs are scored sooner a frequency at a time.
        self._by_table = not self._by_poles or fewer < _TABLE * max(2, setting.loop.order)
        each = n * (20 * nodes + 4 * n) if not self._by_poles else (n + 60) * (nodes + n) / 2
        self._most = max(_SHORTLIST, int(_EFFORT / each))
        self.cost = 2e6 + each * (100 + min(self._candidates.size, 4 * self._most))

    def _probes(self) -> list[Array]:
        """Return some λ in each stable range that an eigenvalue can reach."""
        (low, high), n = self._span, self._setting.size
        if self._leaders and self._setting.leaderless:
            # With a node held, the sum of all 1/λ is that of its resistances to the others.
            inverse = np.linalg.inv(self._laplacian + high / n).diagonal()
            low = max(low, 0.97 / (n * inverse.max() + inverse.sum()))
        gaps = np.geomspace(np.clip(low / high / 100, 1e-11, 1e-4), 0.1, 20)
        near = [end * (1 - sign * gaps) for end, sign in self._borders]
        probes = np.unique(np.concatenate([np.geomspace(low, high, 100), *near]))
        return [probes[(a < probes) & (probes < b)] for a, b in self._setting.stable] or [probes]

    def after(self, chosen: Sequence[Choice]) -> Iterator[Scores]:
        setting, X, batch = self._setting, incidence(chosen, self._setting.size), self._candidates
        kept = ~X.any(axis=1) if self._leaders else np.ones(len(X), dtype=bool)
        laplacian = (self._laplacian + X @ X.T)[np.ix_(kept, kept)]
        values, vectors = eigenbasis(laplacian, setting.leaderless and not self._leaders)
        V = np.zeros((len(X), len(values)))
        V[kept] = vectors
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
        W, M = setting.along(V)
        joins = self._leaders and setting.leaderless and not chosen
        frequencies, (fine, coarse) = self._frequencies, self._panels
        apart[0] |= joins

        def by_rule(panels: list[Panel]) -> Transfer:
            return Transfer(frequencies.rule(panels), values, W, M, panels is coarse, joins)

        exact: Transfer | Resonant
        rough: Transfer | Resonant
        if self._by_poles:
            mirrors = Mirrors(frequencies, values, apart)
            exact, rough = (Resonant(mirrors, x, W, M, x is coarse) for x in self._panels)
        else:
            exact, rough = by_rule(fine), by_rule(coarse)

        def scores(transfer: Transfer | Resonant, places: Array) -> Callable[[Array], Array]:
            return lambda some: transfer.changes(batch[places[some]].along(V), self._leaders)

        if len(places) <= self._most:
            changes = scores(exact, places)(np.arange(len(places)))
            yield batch[places], unstable[places], exact.variance + changes
            return
        if self._is_thorough and self._by_table and len(places) > 10 * len(V):
            first, second = np.minimum(batch.ends[places], len(V)).T
            guesses = by_rule(coarse).table(np.vstack([V, 0 * values]))[first, second]
        elif self._is_thorough or len(places) <= _ROUGHLY * self._most:
            runs = np.array_split(np.arange(len(places)), math.ceil(len(places) / _RUN))
            guesses = np.concatenate([*map(scores(rough, places), progress(runs, "candidates"))])
        else:
            self._doubts.append("from a shortlist, which may lack the best")
            ends = {end for each in setting.stable for end in each if end < math.inf}
            points = [0.0, -math.sqrt(math.prod(self._span)), *sorted(ends - {0})]
            features = _features(rough.covariances(), W, M, batch[places], V, points)
            seen, guesses = _screened(features, scores(rough, places), _ROUGHLY * self._most)
            places = places[seen]
        seen, changes = _confirmed(guesses, scores(exact, places), self._most)
        yield batch[places[seen]], unstable[places[seen]], exact.variance + changes

    @property
    def caveat(self) -> str:
        return "; ".join(dict.fromkeys(self._doubts))


def _features(
    pairs: Covariances, W: Array, M: Array, batch: Batch, V: Array, points: Sequence[float]
) -> Array:
    """Return, in columns, figures of edges of which their changes to J are nearly a sum.

    They are the slope of J by a candidate's weight, and for the resolvent at each real point,
    that slope as the candidate damps it, and the two terms that a frequency there would give.
    """
    W, M, V = _scaled(W), _scaled(M), V.astype(np.float32)
    slope = _scaled(pairs.gradient(W, M)[1])
    slope, columns = batch.forms(V @ (slope + slope.T) @ V.T), []
    for point in points:
        r = 1 / (pairs.values - point * (1 - 1e-12))
        scaled = V * (unit := _scaled(r))
        X, Y = scaled @ W, scaled @ M
        below = 1 + abs(r).max() * batch.forms(scaled @ V.T)
        cross = (X * unit) @ Y.T
        squared = batch.forms(X @ scaled.T) * (batch.forms(Y @ scaled.T) / below)
        columns += [x / below for x in (slope, batch.forms(cross + cross.T), squared)]
    return np.array([*columns, slope]).T


def _scaled(x: Array) -> Array:
    return (x / (abs(x).max() or 1)).astype(np.float32)


def _screened(features: Array, score: Callable[[Array], Array], most: int) -> tuple[Array, Array]:
    """Return the rows that were scored, with their scores, among which the least is likely to be.

    The first are spread over the first feature, and crowd where it is low. Then, again and again,
    the scores are fitted by the features, and the rows that the fit favours are scored.
    """
    features = np.nan_to_num(features, posinf=0, neginf=0)
    ranks = np.geomspace(1, len(features) / 2, most // 3).astype(int) + np.arange(most // 3) - 1
    seen = features[:, 0].argsort()[ranks[ranks < len(features)]]
    scores = score(seen)
    for _ in range(4):
        known, values = (x[np.isfinite(scores)] for x in (features[seen], scores))
        if not values.any():
            break
        weights = 1 / (abs(values) + abs(values.min()) + 1e-9 * abs(values).max())
        known = known * weights[:, None]
        units = abs(known).max(axis=0) + 1e-300
        fitted = features @ (np.linalg.lstsq(known / units, values * weights)[0] / units)
        fitted[seen] = np.inf
        more = np.argpartition(fitted, count := min(most // 6, len(features) - len(seen)))[:count]
        seen, scores = np.r_[seen, more], np.r_[scores, score(more)]
    return seen, scores


def _confirmed(rough: Array, score: Callable[[Array], Array], most: int) -> tuple[Array, Array]:
    """Score from the least `rough` value upward; return the rows that were, with their scores.

    It stops where no row could win even if its rough value were off by several times the spread of
    the errors so far, or after the `most` rows, which takes as many ties.
    """
    order = rough.argsort()[:most]
    scores = score(order[:_FIRST])
    while (done := len(scores)) < len(order):
        errors = (scores - rough[order[:done]])[np.isfinite(scores)]
        hopes = rough[order[done:]] + errors.min(initial=np.inf)
        if len(errors):
            hopes -= _MARGIN * np.ptp(errors)
        if not (count := (hopes < np.fmin.reduce(scores)).sum()):
            break
        scores = np.r_[scores, score(order[done : done + min(count, done)])]
    return order[: len(scores)], scores
