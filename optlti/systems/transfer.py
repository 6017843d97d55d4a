"""The state-space forms of a transfer function: the exact ones, and that of `control.ss`."""

import warnings
from contextlib import ExitStack
from functools import lru_cache

import control as ct
import numpy as np
import scipy.signal

from optlti.core import checks
from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.numerics.exact import Polynomial
from optlti.systems import mcmillan

#: The coefficients of a numerator and of a denominator, highest first.
_Coefficients = tuple[tuple[float, ...], ...]


def check_proper(zeros: int, poles: int) -> None:
    """Refuse a transfer function with more zeros than poles."""
    if zeros > poles:
        raise ValueError(
            "The transfer function is improper (more zeros than poles), so it has no "
            "state-space form. Add poles, such as a delay or a roll-off."
        )


def rounded(matrix: Array) -> Array:
    """Return a realization in floats, or refuse one that does not fit in them."""
    try:
        return matrix.astype(float) if matrix.dtype == object else matrix
    except OverflowError:
        raise ValueError(
            "The state-space form of this model has entries past 1e308. Rescale its gain, or its "
            "unit of time."
        ) from None


def polynomials(
    system: ct.TransferFunction, entry: tuple[int, ...] = (0, 0)
) -> tuple[Polynomial, Polynomial]:
    """Return the exact numerator and denominator of a proper entry of a transfer function."""
    return _polynomials(_coefficients(system, entry))


def exact_form(system: ct.TransferFunction) -> tuple[Array, int]:
    """Return the exact [[A, B], [C, D]] and the order; a SISO system is in companion form."""
    entries = all_coefficients(system)
    if system.issiso():
        matrix = exact.companion(*_polynomials(entries[0]))
        rounded(matrix[-2:])
        return matrix, len(matrix) - 1
    matrix, order = _of_matrix(entries, system.shape, system.isctime(strict=True))
    return matrix.copy(), order


@lru_cache(maxsize=4)
def _of_matrix(
    entries: tuple[_Coefficients, ...], shape: tuple[int, int], continuous: bool
) -> tuple[Array, int]:
    """Realize a transfer matrix once for all the figures that `compare` asks of it."""
    places = [(i, j) for i in range(shape[0]) for j in range(shape[1])]
    ratios = dict(zip(places, map(_polynomials, entries), strict=True))
    matrix, order = mcmillan.realize(ratios, continuous)
    return _in_floats_if_exact(matrix), order


def entrywise_form(system: ct.TransferFunction) -> tuple[Array, int]:
    """Return an exact [[A, B], [C, D]] in which each entry is a companion form, and the order.

    Entries with one denominator share their states along a column, or along a row if that takes
    fewer. Poles may still repeat, but no entry is a sum of parts that could cancel in floats.
    """
    entries = {place: _coefficients(system, place) for place in np.ndindex(system.shape)}
    by_row, by_column = ({(p[axis], below) for p, (_, below) in entries.items()} for axis in (0, 1))
    sizes = [sum(len(below) - 1 for _, below in blocks) for blocks in (by_row, by_column)]
    n, step = min(sizes), -1 if sizes[0] < sizes[1] else 1
    checks.fits("The realization", 20 * n * n, "Give a minimal one, from `control.ss`.")
    matrix = exact.zeros(*(n + size for size in system.shape[::step]))
    starts, done = dict[object, int](), 0
    for place, entry in entries.items():
        (i, j), S = place[::step], exact.companion(*_polynomials(entry))
        if (j, entry[1]) not in starts:
            starts[j, entry[1]], done = done, done + len(S) - 1
        states = range(starts[j, entry[1]], starts[j, entry[1]] + len(S) - 1)
        matrix[np.ix_([*states, n + i], [*states, n + j])] = S
    return _in_floats_if_exact(matrix if step == 1 else matrix.T), n


def _in_floats_if_exact(matrix: Array) -> Array:
    """Return floats, which are far quicker to take apart, if they lose nothing."""
    floats, used = np.zeros(matrix.shape), matrix.astype(bool)
    floats[used] = rounded(matrix[used])
    return floats if (exact.rationals(floats[used]) == matrix[used]).all() else matrix


def all_coefficients(system: ct.TransferFunction) -> tuple[_Coefficients, ...]:
    """Return those of each entry, row by row."""
    return tuple(_coefficients(system, entry) for entry in np.ndindex(system.shape))


def _coefficients(system: ct.TransferFunction, entry: tuple[int, ...]) -> _Coefficients:
    parts = ("The numerator", system.num_array), ("The denominator", system.den_array)
    return tuple(tuple(checks.real_array(name, part[entry]).tolist()) for name, part in parts)


def _polynomials(entry: _Coefficients) -> tuple[Polynomial, Polynomial]:
    numerator, denominator = (Polynomial([*map(exact.rational, part[::-1])]) for part in entry)
    check_proper(numerator.degree(), denominator.degree())
    return numerator, denominator


def loses_coefficients(system: ct.TransferFunction) -> bool:
    """Return whether SciPy, and so `control.ss`, takes a leading coefficient for zero."""
    pairs = zip(system.num_array.flat, system.den_array.flat, strict=True)
    return any(
        above[0] and abs(float(above[0])) <= 1.1e-14 * abs(float(below[0]))
        for above, below in pairs
    )


def toolbox_form(system: ct.TransferFunction) -> ct.StateSpace | None:
    """Return `control.ss` of a transfer function, or None if that is out of the range of floats."""
    with np.errstate(all="ignore"), ExitStack() as quiet:
        if loses_coefficients(system):
            quiet.enter_context(warnings.catch_warnings())
            warnings.simplefilter("ignore", scipy.signal.BadCoefficients)
        try:
            model = ct.ss(system)
        except (ValueError, ArithmeticError):
            return None
    parts = model.A, model.B, model.C, model.D
    return model if all(abs(part).max(initial=0) <= 1e140 for part in parts) else None
