"""The norms of many maps side by side, each only until it is known not to decide a figure."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from optlti.core.checks import Array

#: Given the places of some maps G, returns the product of each GᴴG with a row of its own.
Maps: TypeAlias = Callable[[Array], Callable[[Array], Array]]

#: The share by which a norm may be higher than it is found, and the most products for one.
TOLERANCE, _PRODUCTS = 1e-4, 60


def leading_norms(
    maps: Maps, start: Array, owners: Array, levels: Array, rise: bool,
    metric: Callable[[Array], Array] = np.asarray,
) -> Array:  # fmt: skip
    """Return a lower bound on each norm, which is close unless it is below its owner's level.

    Lanczos's recurrence ends once its start has under 10⁻⁵ of the usual part in any direction
    beyond that level; see `krylov._bounds`. The `levels` may `rise`, in place, with the norms that
    are found. A row x has the squared length x·metric(x), and the maps are given metric(x).
    """
    which, found, due = np.arange(count := len(owners)), np.zeros(count), 3
    image, product = np.tile(start, (count, 1)), maps(which)
    vector, (alphas, betas) = 0 * image, np.zeros((2, count, _PRODUCTS + 1))
    for done in range(_PRODUCTS + 1):
        dual = metric(image)
        betas[which, done] = beta = np.sqrt(np.vecdot(image, dual).real.clip(0))
        if done == due:
            due, a, b = min(due + 1 + due // 4, _PRODUCTS), alphas[which], betas[which]
            T = np.zeros((len(which), done * done))
            T[:, :: done + 1], T[:, done :: done + 1] = a[:, :done], b[:, 1:done]
            squares = np.linalg.eigvalsh(np.nan_to_num(T).reshape(-1, done, done))[:, -1]
            found[which] = norms = np.sqrt(squares.clip(0))
            np.maximum.at(levels, owners[which], norms * rise)
            own, pivots, unseen = levels[owners[which]], math.inf, np.zeros(len(which))
            ceilings = np.where(norms > own, 1.2 * norms, own * (1 + TOLERANCE)) ** 2
            for k in range(done):
                pivots = ceilings - a[:, k] - b[:, k] ** 2 / pivots
                unseen += np.log(pivots / b[:, k + 1])
            if done == _PRODUCTS or not (left := unseen < math.log(1e5 * len(start) ** 0.5)).any():
                break
            if not left.all():
                which, image, dual, vector, beta = (
                    x[left] for x in (which, image, dual, vector, beta)
                )
                product = maps(which)
        scale = 1 / (beta + (beta == 0))[:, None]
        previous, vector, dual = vector, image * scale, dual * scale
        image = product(dual)
        alphas[which, done] = alpha = np.vecdot(image, dual).real
        image -= alpha[:, None] * vector + beta[:, None] * previous
    return found


def after_steps(product: Callable[[Array], Array], start: Array, steps: int) -> tuple[Array, Array]:
    """Return the largest Ritz value and its vector for each row, under a map GᴴG of its own."""
    vectors, T = [0 * start], np.zeros((len(start), steps + 1, steps + 1))
    image, beta = start, np.zeros((len(start), 1))
    for k in range(steps):
        beta = np.sqrt(np.vecdot(image, image).real)[:, None]
        vectors.append(vector := image / (beta + (beta == 0)))
        image = product(vector) - beta * vectors[-2]
        T[:, k, k] = alpha = np.vecdot(vector, image).real
        T[:, k, k - 1] = beta[:, 0] * (k > 0)
        image -= alpha[:, None] * vector
    if not np.isfinite(T).all():
        raise OverflowError("The peak gain exceeds 1e308. Scale the input or the output.")
    values, weights = np.linalg.eigh(T[:, :-1, :-1])
    return values[:, -1].clip(0), np.einsum("rk,krn->rn", weights[:, :, -1], vectors[1:])
