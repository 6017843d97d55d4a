"""Checks on arguments; each failure names the cause and the remedy."""

import difflib
import math
import numbers
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

Array = NDArray[Any]

#: A matrix that may be sparse.
Entries: TypeAlias = Array | sparse.csr_array

#: The most entries of a dense array that optlti builds for a caller (2 GB of floats).
MAX_DENSE_ENTRIES = 250_000_000


class RoundingError(ValueError):
    """The refusal of a figure that rounding decides."""


def option(name: str, value: Any, allowed: Collection[str]) -> str:
    """Return `value` if it is one of the `allowed` words."""
    if isinstance(value, str) and value in allowed:
        return value
    choices = ", ".join(map(repr, allowed))
    if not isinstance(value, str):
        raise ValueError(
            f"{name} takes a word, not this {type(value).__name__}; choose one of {choices}."
        )
    close = difflib.get_close_matches(value.lower(), list(allowed), n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise ValueError(f"{name}={value!r} is not known; choose one of {choices}.{hint}")


def _scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value


def real(name: str, value: Any) -> float:
    """Return `value` as a finite float."""
    value = _scalar(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number, not {value!r}.")
    if abs(value) >> 1023 if isinstance(value, int) else not math.isfinite(value):
        raise ValueError(f"{name} is not a finite float; give a finite number.")
    return float(value)


def positive(name: str, value: Any) -> float:
    """Return `value` as a finite float above zero."""
    number = real(name, value)
    if number <= 0:
        raise ValueError(f"{name} is {number:g}; give a number above zero.")
    return number


def whole(name: str, value: Any, least: int = 0, most: float = math.inf) -> int:
    """Return `value` as an int from `least` to `most`; a float such as 1e6 will do."""
    number = real(name, value)
    if not number.is_integer() or number < least:
        raise ValueError(f"{name} is {value}; give a whole number, {least} or more.")
    if number > most:
        raise ValueError(f"{name} is {value}, past the limit of {most:,.0f}; give a smaller one.")
    return int(_scalar(value))


def count(value: Any) -> float:
    """Return how many numbers an array-like holds, without building it."""
    total = 1.0
    for _ in range(64):  # NumPy's limit on dimensions
        if isinstance(value, range):  # whose length may be too large for `len`
            return total * min(max(0, -((value.start - value.stop) // value.step)), 10**300)
        if isinstance(value, str | bytes) or not isinstance(value, Sequence) or not len(value):
            break
        total, value = total * len(value), next(iter(value))
    return total * math.prod(getattr(value, "shape", ())) if hasattr(value, "__array__") else total


def real_array(name: str, value: Any, most: float = MAX_DENSE_ENTRIES) -> Array:
    """Return a finite float64 copy of anything array-like that holds up to `most` numbers."""
    if count(value) > most:
        raise ValueError(
            f"{name} holds {count(value):.3g} numbers, past the limit of {most:.3g}; give fewer."
        )
    if isinstance(value, range) and max(abs(value.start), abs(value.stop)) <= 2**52:
        return np.arange(value.start, value.stop, value.step, dtype=float)
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; fill or drop them first.")
    try:
        array = np.asarray(value)
        imaginary = np.iscomplexobj(array) and array.imag.any()
        array = np.array(array.real, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(
            f"{name} must be a rectangular array of real numbers, not this "
            f"{type(value).__name__} ({error})."
        ) from None
    if imaginary:
        raise ValueError(f"{name} has complex entries; optlti works with real ones.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or inf; every entry must be finite.")
    return array


def finite_array(name: str, value: ArrayLike) -> Array:
    """Return a finite copy in floats, which are complex only if some entry is."""
    array = np.empty(0)
    if count(value) <= MAX_DENSE_ENTRIES and not np.ma.is_masked(value):
        with suppress(TypeError, ValueError, OverflowError):  # `real_array` names these faults
            array = np.asarray(value)
            array = array.astype(complex) if array.dtype == object else array
    if np.iscomplexobj(array) and array.imag.any():
        return real_array(name, array.real) + 1j * real_array(name, array.imag)
    return real_array(name, value)


def fits(what: str, entries: float, remedy: str) -> None:
    """Refuse a dense array of more than `MAX_DENSE_ENTRIES`, before any memory is taken."""
    if entries > MAX_DENSE_ENTRIES:
        raise ValueError(
            f"{what} would hold {entries:.3g} numbers, past the limit of "
            f"{MAX_DENSE_ENTRIES:.3g}. {remedy}"
        )
