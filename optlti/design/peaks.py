"""The peaks of a few small modes in plain floats, as pieces that are each smooth.

A peak is the largest of several pieces, and an optimum tends to lie where two of them tie. The
analyses give only the largest, and prove it; a search needs them all, and quickly.
"""

import numpy as np

from optlti.core.checks import Array
from optlti.design.stability import roots
from optlti.numerics.norms import spectral_norms

#: The settling time is to this share of the start.
SETTLED = 0.01

#: Past this many entries in a table of powers, the analyses are the quicker.
_ENTRIES = 60_000

#: A hump is looked for at every one of so many steps, and then over so many doublings.
_EVERY, _OCTAVES = 128, 16


def gains(above: Array, below: Array) -> Array:
    """Return the gain of each row above/below at both ends of the axis, and at its best two crests.

    A crest that is missing, or far lower than the rest, is put at half the peak.
    """
    P, Q = _squared(above), _squared(below)
    k = np.arange(P.shape[1])
    slope = (_product(P[:, 1:] * k[1:], Q) - _product(P, Q[:, 1:] * k[1:]))[:, :-1]
    x = roots(slope)
    x = np.where(x.imag < 0, np.inf, x.real)  # rounding may have made a pair of two real ones
    nu = x.clip(-1e10, 1e10) if np.iscomplexobj(below) else np.sqrt(x.clip(0, 1e20))

    def gain(at: Array) -> Array:
        powers = (1j * at[:, :, None]) ** np.arange(below.shape[1])
        return abs((powers @ above[:, :, None]) / (powers @ below[:, :, None]))[..., 0]

    # Between two turning points the gain is monotonic, so a crest is above both its neighbours.
    places = np.sort(np.c_[nu, np.outer(np.ones(len(nu)), [-1e10 * np.iscomplexobj(below), 1e10])])
    ends, values = abs(above / below)[:, [0, -1]], np.nan_to_num(gain(places))
    is_crest = (values[:, 1:-1] > values[:, :-2]) & (values[:, 1:-1] >= values[:, 2:])
    crests = np.sort(np.pad(values[:, 1:-1] * is_crest, ((0, 0), (2, 0))))[:, -2:]
    top = np.maximum(ends.max(axis=1), crests[:, -1])
    return np.c_[ends, np.maximum(crests, top[:, None] / 2)]


def _squared(rows: Array) -> Array:
    """Return |p(jν)|² as a polynomial in ν, or in ν² if the rows are real."""
    turned = rows * np.array([1, 1j, -1, -1j])[np.arange(rows.shape[1]) % 4]
    return _product(turned, turned.conj()).real[:, :: 1 if np.iscomplexobj(rows) else 2]


def _product(first: Array, second: Array) -> Array:
    total = np.zeros((len(first), first.shape[1] + second.shape[1] - 1), first.dtype)
    for k, column in enumerate(first.T):
        total[:, k : k + second.shape[1]] += column[:, None] * second
    return total


def _powers(A: Array, until: float, most: int) -> tuple[Array, bool]:
    """Return Aᵏ for k = 1, 2, …, and whether it came within `until` before k was `most`."""
    powers = A[None]
    while len(powers) < most:
        powers = np.concatenate([powers, powers @ powers[-1]])
        if len(powers) >= 8 and _is_within(powers[-1], until):
            return powers, True
    return powers, False


def _is_within(A: Array, norm: float) -> bool:
    return not (abs(A) ** 2).sum(axis=(1, 2)).max() > norm**2


def humps(A: Array) -> Array:
    """Return each matrix's largest ‖Aᵏ‖ over odd and over even k > 0.

    Past the first steps it looks at fewer and fewer of them, so it may be a little low.
    """
    powers, is_over = _powers(A, 1, _EVERY)
    octaves = [powers, powers[_EVERY // 2 + 3 :: 4]]
    while not is_over and len(octaves) < _OCTAVES:
        octaves.append(octaves[-1] @ octaves[-1])
        is_over = _is_within(octaves[-1][-1], 1)
    norms = np.nan_to_num(spectral_norms(np.concatenate(octaves)), posinf=0)
    return norms.reshape(-1, 2, len(A)).max(axis=0)


def decay(A: Array) -> Array | None:
    """Return ‖Aᵏ‖ from k = 0, a row a step, until all have settled for good; if that is soon."""
    powers, is_over = _powers(A, SETTLED / max(humps(A).max(), 1), _ENTRIES // A.size)
    return np.vstack([np.ones(len(A)), spectral_norms(powers)]) if is_over else None


def tails(norms: Array, time: float) -> Array:
    """Return the logarithm of the largest of the `norms` from a time on, which need not be whole.

    Unlike the settling time, this does not jump when a late crest sinks below the tolerance.
    """
    step = min(int(time), len(norms) - 2)
    now, later = np.log([norms[step] + 1e-300, norms[step + 1 :].max(axis=0) + 1e-300])
    return np.maximum(now, later) - (time - step) * np.maximum(now - later, 0)


def settling_times(norms: Array) -> Array:
    """Return `crossing` for each column of a `decay`."""
    each = np.arange(norms.shape[1])
    last = len(norms) - 1 - (norms[::-1] > SETTLED).argmax(axis=0)
    return crossing(last, norms[last, each], norms[last + 1, each])


def crossing(step: Array, before: Array, after: Array) -> Array:
    """Return when, in the step that follows, a norm settles; its ceiling is the settling time."""
    share = np.log(before / SETTLED) / np.log(before / np.maximum(after, 1e-300))
    return step + share.clip(1e-9, 1)
