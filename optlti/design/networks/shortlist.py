"""Which candidates get a costly score, judged by a cheaper one."""

from collections.abc import Callable, Sequence

import numpy as np

from optlti.core.checks import Array
from optlti.design.networks.candidates import Batch
from optlti.design.networks.frequencies import Covariances

#: The exact scores that first show how far the rough ones are off, and the margin over that.
_FIRST, _MARGIN = 12, 4

#: A variance that is less by this share counts as a tie.
_TIE = 1e-7


def edge_features(
    pairs: Covariances, B: Array, C: Array, batch: Batch, V: Array, points: Sequence[float]
) -> Array:
    """Return, in columns, figures of edges of which their changes to J are nearly a sum.

    They are the slope of J by a candidate's weight, and for the resolvent at each real point,
    that slope as the candidate damps it, and the two terms that a frequency there would give.
    """
    B, C, V = _scaled(B), _scaled(C), V.astype(np.float32)
    slope = _scaled(pairs.gradient(B, C)[1])
    slope, columns = batch.forms(V @ (slope + slope.T) @ V.T), []
    for point in points:
        r = 1 / (pairs.values - point * (1 - 1e-12))
        scaled = V * (unit := _scaled(r))
        X, Y = scaled @ B.T, scaled @ C.T
        below = 1 + abs(r).max() * batch.forms(scaled @ V.T)
        cross = np.linalg.multi_dot([X, B * unit, C.T, Y.T])
        squared = batch.forms(X @ X.T) * (batch.forms(Y @ Y.T) / below)
        columns += [x / below for x in (slope, batch.forms(cross + cross.T), squared)]
    return np.array([*columns, slope]).T


def _scaled(x: Array) -> Array:
    return (x / (abs(x).max() or 1)).astype(np.float32)


def screened(features: Array, score: Callable[[Array], Array], most: int) -> tuple[Array, Array]:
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


def confirmed(rough: Array, score: Callable[[Array], Array], most: int) -> tuple[Array, Array]:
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


def checked(J: Array, direct: Callable[[int], float], most: int, noise: float) -> bool:
    """Replace the least of the variances J by `direct` ones, until the least is such a one.

    Those that the errors so far leave in doubt follow, unless they can gain only `noise`. Return
    whether the `most` sufficed. No other entry stays below the least that was checked.
    """
    best, error, order, is_settled = np.inf, 0.0, J.argsort(), True
    for done, k in enumerate(order):
        if max(J[k] - _MARGIN * error, 0) >= best * (1 - _TIE) - noise:
            break
        if not (is_settled := done < most):
            break
        guess, J[k] = J[k], direct(k)
        best, error = min(best, J[k]), np.fmax(error, abs(J[k] - guess))
    else:
        return True
    J[order[done:]] = J[order[done:]].clip(np.nextafter(best, np.inf))
    return is_settled
