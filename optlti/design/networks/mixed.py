"""The variance after one more edge or leader where the modes mix, as a sum over frequencies."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import sparse

from optlti.core.checks import Array
from optlti.design.networks.candidates import Batch, Choice, Listed, incidence
from optlti.design.networks.frequencies import Frequencies, eigenbasis
from optlti.design.networks.setting import Setting
from optlti.design.networks.transfer import Transfer
from optlti.design.networks.updates import Scores, Updates

#: The nanoseconds that a pass may spend on exact scores, and the candidates that always may.
_EFFORT, _SHORTLIST = 2e8, 120

#: Past this many nodes, not all pairs get a rough score, but this multiple of those candidates.
_ALL_PAIRS, _ROUGHLY = 300, 3

#: The exact scores that first show how far the rough ones are off, and the margin over that.
_FIRST, _MARGIN = 12, 4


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
        near = [end * (1 - sign * np.geomspace(1e-4, 0.1, 12)) for end, sign in self._borders]
        probes = np.concatenate([np.geomspace(*span, 100), np.linspace(*span, 300), *near])
        probes = probes[[not self._unstable(x) for x in probes[:, None]]]
        #: The rule for exact scores, and that for rough ones.
        self._rules = [Frequencies(setting.loop, setting.problem.L, k).rule(probes) for k in (6, 2)]
        self._factors = [
            sparse.csr_array(S) if (S != 0).mean() < 0.02 else S for S in setting.factors
        ]
        each = n * (20 * self._rules[0].p.shape[1] + 4 * n)
        self._most = max(_SHORTLIST, int(_EFFORT / each))
        self.cost = 5e5 + each * (20 + min(self._candidates.size, self._most))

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
        unstable = self._count(self._unstable(shifted), denominators, batch.size)
        W, M = ((along := (S.T @ V)).T @ along for S in self._factors)
        joins = self._leaders and setting.leaderless and not chosen
        exact, rough = (
            Transfer(rule, values, W, M, rule is not self._rules[0], joins) for rule in self._rules
        )

        def scores(transfer: Transfer, places: Array) -> Callable[[Array], Array]:
            return lambda some: transfer.changes(batch[places[some]].along(V), self._leaders)

        places = np.flatnonzero(~batch.barred(chosen))
        if len(places) > self._most:
            places = places[unstable[places] == unstable[places].min()]
        if len(places) <= self._most:
            changes = exact.changes(batch[places].along(V), self._leaders)
            yield batch[places], unstable[places], exact.variance + changes
            return
        if len(places) <= (10 * len(V) if self._is_thorough else _ROUGHLY * self._most):
            guesses = scores(rough, places)(np.arange(len(places)))
        elif self._is_thorough:
            first, second = np.minimum(batch.ends[places], len(V)).T
            guesses = rough.table(np.vstack([V, 0 * values]))[first, second]
        else:
            self.caveat = "from a shortlist, which may lack the best"
            ends = {end for each in setting.stable for end in each if end < math.inf}
            points = [0.0, -math.sqrt(math.prod(self._span)), *sorted(ends - {0})]
            features = rough.features(batch[places], V, points)
            seen, guesses = _screened(features, scores(rough, places), _ROUGHLY * self._most)
            places = places[seen]
        seen, changes = _confirmed(guesses, scores(exact, places), self._most)
        yield batch[places[seen]], unstable[places[seen]], exact.variance + changes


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
