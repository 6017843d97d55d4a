"""The frequencies at which a loop is real or has gain 1, in floats.

Eigenvalues say where to look, a change of sign confirms each crossing, and secants polish it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from optlti.analysis.loop_gain import LoopGain, Sweep
from optlti.core.checks import Array
from optlti.numerics.poles import EPS

#: One eigenvalue problem resolves frequencies that differ by up to this factor.
_BAND = 1e4

#: Enough bisections to take any bracket down to the last digit, with a secant between each two.
_ROUNDS = 130

#: Of G and its error: a function that vanishes at a crossing, and the error of that.
Level = Callable[[Sweep], tuple[Array, Array]]


def imaginary_part(points: Sweep) -> tuple[Array, Array]:
    """Vanishes at a phase crossover."""
    return points.values.imag, points.errors


def log_gain(points: Sweep) -> tuple[Array, Array]:
    """Vanishes at a gain crossover."""
    size = np.maximum(abs(points.values), 1e-300)
    return np.log(size), points.errors / np.maximum(size, 1) + 2 * EPS


def estimates(
    parts: tuple[Array, Array, Array, float], continuous: bool, real: bool, grid: Array,
    scores: Array,
) -> Array:  # fmt: skip
    """Return frequencies round each zero of the real or the imaginary part of (A, B, C, D).

    Those of G(s) − G(−s) are the phase crossovers. Those of S(s) + S(−s) − 1, with S = 1/(1 + G),
    are the gain crossovers, and the eigenvalues of G's Hamiltonian matrix. Both are even in s, so
    n eigenvalues give the 2n zeros. Each band of `grid` is inverted round its best score.
    """
    found = [np.empty(0)]
    bands = np.array_split(np.arange(len(grid)), math.ceil(math.log(grid[-1] / grid[0], _BAND)))
    edges = [0, *(grid[band[0]] for band in bands[1:]), math.inf]
    for band, (low, high) in zip(bands, pairwise(edges), strict=True):
        if scores[best := band[scores[band].argmax()]] > 0:
            nu = _zeros(*parts, continuous, real, grid[best])
            found.append(nu[(nu > low / 1.01) & (nu < high * 1.01)])
    nu = np.unique(np.concatenate(found))
    return np.concatenate([nu * (1 - 1e-7), nu * (1 + 1e-7), np.sqrt(nu[1:]) * np.sqrt(nu[:-1])])


def _zeros(
    A: Array, B: Array, C: Array, D: float, continuous: bool, real: bool, shift: float
) -> Array:
    """With x = (ν/shift)², either part is d + (c + (x − 1)·slope)(M² + xN²)⁻¹B, up to a factor."""
    identity = np.eye(len(A))
    M, N = (A / shift, identity) if continuous else (A - identity, (A + identity) * shift)
    with np.errstate(all="ignore"):
        try:
            W = np.linalg.inv(1j * N - M)
            K, column = -(W if continuous else W @ N).imag, (W @ (W.conj() @ B)).real
            if not real:
                value, row = C @ column, -C @ K
            elif continuous:  # c = −CM/shift, whose product with K would cancel in a stiff loop
                row = -(C @ W).real / shift
                value = D - row @ B
            else:
                c, slope = -C @ (M + N * shift), -C @ N * shift
                value, row = D + c @ column, slope - c @ K
            x = 1 - 1 / np.linalg.eigvals(K + np.outer(column / value, row))
        except np.linalg.LinAlgError:  # the shift is a pole or a zero; the grid has to do
            return np.empty(0)
        return shift * np.sqrt(x.real[np.isfinite(x) & (abs(x.imag) < 1e-3 * x.real)])


@dataclass(frozen=True, eq=False)
class Crossings:
    """Where a level changes sign, and whether it rises (1) or falls (−1) there."""

    points: Sweep
    #: The relative error of each frequency.
    blur: Array
    directions: Array
    #: The sign of the level before the first crossing and after the last.
    first: int
    last: int
    #: The points at which the sign is unknown, although it is known on either side.
    undecided: Sweep


def crossings(gain: LoopGain, level: Level, samples: Sweep) -> Crossings:
    """Return a crossing between each two ascending samples that differ in sign.

    A change of sign through a pole is none. `samples` is refined in place where need be.
    """
    f, noise = level(samples)
    if (unsure := abs(f) <= 4 * noise).any():
        samples[unsure] = gain.refined(samples.nu[unsure])
        f, noise = level(samples)
    sure = np.flatnonzero(abs(f) > 4 * noise)
    signs, poles = np.sign(f[sure]).astype(int), np.cumsum(np.isinf(samples.errors))[sure]
    turns, smooth = signs[1:] != signs[:-1], np.diff(poles) == 0
    at = np.flatnonzero(turns & smooth)
    points, blur = _polished(gain, level, samples[sure[at]], samples[sure[at + 1]])
    undecided = samples[sure[:-1][~turns & smooth & (np.diff(sure) > 1)] + 1]
    first, last = signs[[0, -1]].tolist() if len(sure) else (0, 0)
    return Crossings(points, blur, signs[at + 1], first, last, undecided)


def _polished(gain: LoopGain, level: Level, low: Sweep, high: Sweep) -> tuple[Sweep, Array]:
    """Run the secant method in log ν, and bisect where it leaves the bracket or is slow."""
    count, rising = len(low), level(high)[0] > 0
    older, newer = low[np.arange(count)], high[np.arange(count)]
    found, blur = high[np.arange(count)], np.full(count, np.inf)
    a, b, going, last = low.nu.copy(), high.nu.copy(), np.arange(count), np.full(count, np.inf)
    found.errors[:] = np.inf
    for turn in range(_ROUNDS):
        with np.errstate(all="ignore"):
            p, q = older[going], newer[going]
            (fp, _), (fq, noise) = level(p), level(q)
            run = np.log(q.nu / p.nu)
            run = np.where(abs(run) < 0.1, np.log1p((q.nu - p.nu) / p.nu), run)
            share, change = fq / (fp - fq), q.values - p.values
            step, size = share * run, abs(q.values)
            settled = (abs(share * change) <= 1e-12 * size) & (abs(step) <= 1e-12)
            settled |= (abs(fq) <= noise) | (abs(step) <= 2 * EPS)
            done = (settled & (turn > 0)) | (b[going] <= a[going] * (1 + 4 * EPS))
            slack = noise / abs(fp - fq) + abs(share) * (p.errors + abs(change) ** 2 / size) / size
            value = q.values + share * change
            error = q.errors + np.nan_to_num(slack * abs(change), nan=np.inf)
            guess = q.nu + q.nu * np.expm1(step)
            found[going[done]] = Sweep(guess, value, error)[done]
            blur[going[done]] = (slack * abs(run))[done]
        secant = (a[going] < guess) & (guess < b[going]) & (abs(step) < last[going] / 2)
        nu = np.where(secant, guess, np.sqrt(a[going]) * np.sqrt(b[going]))
        last[going] = np.where(secant, abs(step) * (1 + (turn < 3)), np.inf)
        going, nu = going[~done], nu[~done]
        if not len(going):
            break
        # The nearer of the two stays, since a secant through the far end converges slowly.
        nearer = abs(fp) < abs(fq)
        older[going] = q[~done]
        older[going[nearer[~done]]] = p[nearer & ~done]
        newer[going] = fresh = gain.refined(nu)
        past = (level(fresh)[0] > 0) == rising[going]
        b[going[past]], a[going[~past]] = nu[past], nu[~past]
    return found, blur
