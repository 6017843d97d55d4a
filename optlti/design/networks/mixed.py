"""The variance after one more edge or leader where the modes mix, as a sum over frequencies."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from optlti.core.checks import Array
from optlti.design.networks.candidates import Batch, Choice, Listed, incidence
from optlti.design.networks.frequencies import Frequencies, Rule, eigenbasis
from optlti.design.networks.setting import Setting
from optlti.design.networks.updates import Scores, Updates

#: The nanoseconds that a pass may spend on exact scores, and the fewest candidates that get one.
_EFFORT, _SHORTLIST = 2e8, 120


class ByFrequencies(Updates):
    """For any B and C. Of too many candidates, only the most promising get an exact score."""

    def __init__(
        self, setting: Setting, leaders: bool, span: tuple[float, float], batches: Sequence[Batch]
    ) -> None:
        super().__init__(setting, leaders, span)
        self._laplacian, n = setting.topology.laplacian().toarray(), setting.size
        self._candidates = Listed(np.vstack([x.ends[~x.barred(())] for x in batches]), n)
        near = [end * (1 - sign * np.geomspace(1e-4, 0.1, 12)) for end, sign in self._borders]
        probes = np.concatenate([np.geomspace(*span, 100), np.linspace(*span, 300), *near])
        probes = probes[[not self._unstable(x) for x in probes[:, None]]]
        self._rule = Frequencies(setting.loop, setting.problem.L, 6).rule(probes)
        each = n * (20 * self._rule.p.shape[1] + 4 * n)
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
        transfer = _Transfer(self._rule, values, *(V.T @ S for S in setting.factors))

        def scored(places: Array, accuracy: float = 1e-9) -> Array:
            return transfer.changes(batch[places].along(V), self._leaders, accuracy)

        places = np.flatnonzero(~batch.barred(chosen))
        if len(places) > self._most:
            places = places[unstable[places] == unstable[places].min()]
        if len(places) <= self._most:
            changes = scored(places)
        elif self._leaders:
            # Before a first leader the average has no finite variance, and much cancels.
            rough = scored(places, 1e-6 if setting.leaderless and not chosen else 1e-3)
            changes = scored(places := places[rough.argsort()[: self._most]])
        else:
            ends = {end for each in setting.stable for end in each if end < math.inf}
            points = [0.0, -math.sqrt(math.prod(self._span)), *sorted(ends - {0})]
            features = transfer.features(batch[places], V, points)
            seen, changes = _screened(features, lambda some: scored(places[some]), self._most)
            places = places[seen]
        yield batch[places], unstable[places], transfer.variance + changes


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
        more = fitted.argsort()[: min(most // 6, len(features) - len(seen))]
        seen, scores = np.r_[seen, more], np.r_[scores, score(more)]
    return seen, scores


class _Transfer:
    """H = Cᵀ·diag(h)·B at each frequency, where B and C have a row for each mode."""

    def __init__(self, rule: Rule, values: Array, B: Array, C: Array) -> None:
        self._rule, self._values, self._B, self._C = rule, values, B, C
        self._h, self._inverse = rule.at(values)
        self._W, self._M = B @ B.T, C @ C.T
        self.variance = float(((self._h.T @ self._h.conj()).real * self._W * self._M).sum())

    @cached_property
    def _expansion(self) -> tuple[Array, Array, Array]:
        """Real functions of λ, the coefficients of each 1/p and last of 1, and their sizes."""
        table = np.nan_to_num(np.vstack([self._inverse, np.ones(len(self._values))]))
        rows = abs(table).max(axis=1, keepdims=True)
        columns = abs(table / rows).max(axis=0)
        scaled = table / rows / columns
        _, sizes, basis = np.linalg.svd(np.vstack([scaled.real, scaled.imag]), full_matrices=False)
        return basis * columns, rows * (scaled @ basis.T), sizes / sizes[0]

    def changes(self, E: Array, leaders: bool, accuracy: float) -> Array:
        """Return what each row e of E adds to the variance, as an edge or as a leader.

        H gains gain·Cᵀv·vᵀB, where v = e/p. A leader also loses what passed straight through it,
        which is such a term with v = e. To this `accuracy`, all the v are combinations of a few.
        """
        rule, (basis, coefficients, sizes), n = self._rule, self._expansion, E.shape[1]
        basis, coefficients = basis[sizes > accuracy], coefficients[:, sizes > accuracy]
        below = rule.p[1] * (E**2 @ self._inverse.T) + (not leaders)
        terms = [(rule.slope / below, coefficients[:-1])]
        if leaders and rule.N[1].any():
            terms.append((-rule.N[1] / rule.p[1], np.tile(coefficients[-1], (len(rule.slope), 1))))
        found, h, run = np.zeros(len(E)), self._h.conj(), max(1, 2**17 // self._h.size)
        for start in range(0, len(E), 16 * run):
            some = slice(start, start + 16 * run)
            v = E[some, None] * basis
            Wv, Mv = ((v.reshape(-1, n) @ S).reshape(v.shape) for S in (self._W, self._M))
            noise, output = Wv @ v.mT, Mv @ v.mT
            for gain, a in terms:
                runs = (slice(k, k + run) for k in range(0, len(v), run))
                part = 2 * np.vstack([_inner(a, Wv[k], Mv[k], h) for k in runs])
                for other, b in terms:
                    overlap = np.vecdot(b, a @ noise) * np.vecdot(b, a @ output)
                    part += np.broadcast_to(other, below.shape)[some].conj() * overlap
                found[some] += (np.broadcast_to(gain, below.shape)[some] * part).sum(axis=1).real
        return found

    def features(self, batch: Batch, V: Array, points: Sequence[float]) -> Array:
        """Return, in columns, figures of edges of which their `changes` are nearly a sum.

        They are the slope of J by a candidate's weight, and for the resolvent at each real point,
        that slope as the candidate damps it, and the two terms that a frequency there would give.
        """
        slope = self._rule.gradient(self._values, self._W, self._M)[1]
        slope, columns = batch.forms(V @ (slope + slope.T) @ V.T), []
        for point in points:
            r = 1 / (self._values - point * (1 - 1e-12))
            scaled = V * r
            X, Y = scaled @ self._B, scaled @ self._C
            below = 1 + batch.forms(scaled @ V.T)
            cross = np.linalg.multi_dot([Y, self._C.T * r, self._B, X.T])
            squared = batch.forms(X @ X.T) * batch.forms(Y @ Y.T) / below
            columns += [x / below for x in (slope, batch.forms(cross + cross.T), squared)]
        return np.array([*columns, slope]).T


def _inner(a: Array, first: Array, second: Array, h: Array) -> Array:
    """Return Σ (a·first)(a·second)h over the modes, for each frequency and each of a real stack."""
    columns = np.ascontiguousarray(a.T).view(float)
    left, right = (
        (X.mT.reshape(-1, len(columns)) @ columns).view(complex) for X in (first, second)
    )
    left *= right
    return np.einsum("knf,fn->kf", left.reshape(len(first), -1, len(a)), h)
