"""Conversions between optlti's exact matrices and the LTI models of python-control and SciPy."""

import numbers
from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

import control as ct
import numpy as np
import scipy.signal

from optlti.core import checks
from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.systems import transfer
from optlti.systems.cascade import Factors, complex_roots

#: A model as python-control holds it, and any model that a user may give.
Model: TypeAlias = ct.StateSpace | ct.TransferFunction
LTI: TypeAlias = Model | scipy.signal.lti | scipy.signal.dlti


class OneModel(Protocol):
    """What tells an `LTI` from a list of them in an overload, as python-control has no types."""

    dt: Any


#: python-control allows no full stop in a name, so this look-alike stands in for it.
_DOT = "\N{ONE DOT LEADER}"


def control_name(name: Any) -> str:
    """Return a name that python-control accepts and that reads the same."""
    return str(name).replace(".", _DOT)


def display_name(system: Any) -> str:
    """Return the name of a system as its user wrote it."""
    return str(system.name).replace(_DOT, ".")


def as_lti(system: Any, dt: Any = None) -> Model:
    """Return any LTI model as python-control's, and a bare matrix A with its time base too."""
    if isinstance(system, scipy.signal.lti | scipy.signal.dlti):
        system = _from_scipy(system)
    if isinstance(system, Model):
        if dt is not None:
            raise ValueError("dt is for a bare matrix; a system has its own time base.")
        if system.dt is None and stored_matrix(system)[1]:
            raise ValueError(
                f"{display_name(system)} has dt=None, so it could be discrete or continuous. "
                "Build it with dt=True or dt=0."
            )
        if 0 in system.shape and system.name.endswith("$indexed"):
            raise ValueError(
                f"{display_name(system)} has {system.noutputs} outputs and {system.ninputs} "
                "inputs: python-control selects none for an index of -1, or one past the end. "
                "Count from 0, or write -1: for the last."
            )
        return system
    if dt is None:
        kind = "problem" if hasattr(system, "kappa") else type(system).__name__
        raise TypeError(
            f"Expected one StateSpace, TransferFunction or scipy.signal system, not this "
            f"{kind}. Close a method round a problem first, as in "
            "`heavy_ball(problem)`; give `compare` a list; and give a bare matrix its time "
            "base, as in `hump(A, dt=True)`."
        )
    if scipy.sparse.issparse(system):
        checks.fits("The dense matrix A", 4 * system.shape[0] ** 2, "Give a smaller one.")
        system = system.toarray()
    A = np.atleast_2d(checks.finite_array("A", system))
    if A.ndim != 2 or A.shape[0] != A.shape[1] or not A.size:
        raise ValueError(f"A has shape {A.shape}; give a square matrix.")
    dt = bool(dt) if isinstance(dt, bool | np.bool) else checks.real("dt", dt)
    identity = np.eye(len(A))
    return state_space(A, identity, identity, 0 * identity, dt, name="A")


def _check_size(what: str, size: float) -> None:
    if size > 1e140:
        raise ValueError(f"{what} has entries past the limit of 1e140; rescale it.")


def state_space(
    A: Array, B: Array, C: Array, D: Array, dt: float | None, **names: Any
) -> ct.StateSpace:
    """Return a StateSpace that keeps every state, and the imaginary parts of its matrices."""
    system = ct.StateSpace(A.real, B.real, C.real, D.real, dt, remove_useless_states=False, **names)
    for name, part in zip("ABCD", (A, B, C, D), strict=True):
        if np.iscomplexobj(part) and part.size:
            setattr(system, name, part.copy())
    return system


def scipy_dt(system: scipy.signal.lti | scipy.signal.dlti) -> float:
    """Return the time base of one of SciPy's models, for which None does not mean continuous."""
    return system.dt or (True if isinstance(system, scipy.signal.dlti) else 0)


def _from_scipy(system: scipy.signal.lti | scipy.signal.dlti) -> Model:
    dt = scipy_dt(system)
    if isinstance(system, scipy.signal.StateSpace):
        A, B, C, D = (checks.finite_array(name, getattr(system, name)) for name in "ABCD")
        return state_space(A, B, C, D, dt)
    if isinstance(system, scipy.signal.ZerosPolesGain):
        if np.ndim(system.zeros) > 1 or np.size(system.gain) > 1:
            raise ValueError(
                "These zeros and gains are those of several outputs. Give one ZerosPolesGain for "
                "each output, or one StateSpace."
            )
        zeros, poles = (
            checks.finite_array("zeros", system.zeros),
            checks.finite_array("poles", system.poles),
        )
        return _factored(zeros, poles, checks.finite_array("gain", system.gain).item(), dt)
    rows = np.atleast_2d(checks.finite_array("The numerator", system.num))
    below = checks.finite_array("The denominator", system.den)
    if np.isrealobj(rows) and np.isrealobj(below):
        return ct.tf([[row] for row in rows], [[below]] * len(rows), dt)
    transfer.check_proper(rows.shape[1], len(below))
    if len(rows) > 1:
        return _from_scipy(system.to_ss())
    return _factored(complex_roots(rows[0]), complex_roots(below), rows[0, 0] / below[0], dt)


def _factored(zeros: Array, poles: Array, gain: complex, dt: float) -> ct.StateSpace:
    """Return the cascade of these factors, as a StateSpace that remembers them."""
    transfer.check_proper(len(zeros), len(poles))
    checks.fits("The realization", 20 * len(poles) ** 2, "Give fewer poles.")
    _check_size("The transfer function", abs(np.r_[zeros, poles]).max(initial=0))
    factors = Factors(zeros + 0j, poles + 0j, complex(gain), not dt)
    system = exact_system(factors.matrix(), len(poles), dt)
    system._factors = factors
    return system


def factors_of(system: Model) -> Factors | None:
    """Return the zeros, poles and gain of a model that was given by them."""
    return getattr(system, "_factors", None)


def coefficient_form(system: Model) -> ct.TransferFunction | None:
    """Return a real transfer function by its coefficients, and None for any other model."""
    if isinstance(system, ct.TransferFunction):
        return system
    if (factors := factors_of(system)) is None or np.iscomplexobj(system.A):
        return None
    with np.errstate(all="ignore"):
        above, below = (np.atleast_1d(np.poly(r).real) for r in (factors.zeros, factors.poles))
        return ct.tf(factors.gain.real * above, below, system.dt)


def as_list(systems: Any) -> list[Any]:
    """Return one system, or a collection of them, as a list that is not empty."""
    if isinstance(systems, Mapping):
        raise TypeError("Give a list: for a dictionary d, pass d.values() and label=list(d).")
    many = not hasattr(systems, "dt") and np.iterable(systems) and not hasattr(systems, "shape")
    listed = list(systems) if many else [systems]
    if not listed:
        raise ValueError("The list of systems is empty; give at least one.")
    return listed


def stored_matrix(system: Model) -> tuple[Array, int]:
    """Return [[A, B], [C, D]] and the order: exact rationals where known, else the floats.

    The floats are complex only if some entry is. A real transfer function is realized exactly.
    """
    if isinstance(system, ct.TransferFunction):
        return transfer.exact_form(system)
    rounded = np.vstack([np.hstack([system.A, system.B]), np.hstack([system.C, system.D])])
    rounded = checks.finite_array(f"The system {display_name(system)}", rounded)
    if not (system.ninputs and system.noutputs):  # a signal that is always zero stands for none
        rounded = np.pad(rounded, ((0, int(not system.noutputs)), (0, int(not system.ninputs))))
    _check_size(display_name(system), abs(rounded).max(initial=0))
    known = getattr(system, "_exact_matrix", None)
    current = known is not None and np.array_equal(known.astype(float), rounded)
    return (known if known is not None and current else rounded), system.nstates


def real_matrix(what: str, system: Model, remedy: str) -> tuple[Array, int]:
    """Return `stored_matrix` of a model that has to be real."""
    matrix, order = stored_matrix(system)
    if np.iscomplexobj(matrix):
        raise ValueError(
            f"{what} is complex: it has complex entries, or a root without its conjugate. {remedy}"
        )
    return matrix, order


def exact_system(matrix: Array, order: int, dt: float | None, **names: Any) -> ct.StateSpace:
    """Return a plain StateSpace that remembers the exact [[A, B], [C, D]] it was rounded from.

    optlti's analyses use the exact entries for as long as the rounded ones are left alone.
    """
    S, n = transfer.rounded(matrix), order
    system = state_space(S[:n, :n], S[:n, n:], S[n:, :n], S[n:, n:], dt, **names)
    if matrix.dtype == object:
        system._exact_matrix = matrix
    return system


def siso_matrix(what: str, system: Any, dt: float) -> Array:
    """Return the exact [[A, B], [C, D]] of a SISO model or a gain, in the time base `dt`."""
    if isinstance(system, numbers.Number):
        return exact.rationals([[checks.real(what, system)]])
    if not isinstance(system, Model | scipy.signal.lti | scipy.signal.dlti):
        raise TypeError(
            f"{what} must be an LTI system or a number, not this {type(system).__name__}. Build "
            "it from its coefficients with `control.tf`."
        )
    system, continuous = as_lti(system), not dt
    if not system.issiso():
        raise ValueError(
            f"{what} has {system.ninputs} inputs and {system.noutputs} outputs. Give a SISO "
            "system: it acts on each coordinate alike."
        )
    matrix, order = real_matrix(what, system, "It acts on real signals, so give a real one.")
    if order and system.isctime(strict=True) != continuous:
        raise ValueError(
            f"{what} must be in continuous time, like the flow it acts on; build it with dt=0."
            if continuous
            else f"{what} is in continuous time, but an algorithm takes steps. Build it with "
            "dt=True, or discretize it with `control.c2d`."
        )
    if order and dt is not True and system.dt is not True and not np.isclose(system.dt, dt, atol=0):
        raise ValueError(
            f"{what} has dt={system.dt:g}, but the agent has dt={dt:g}. Sample them alike."
        )
    return exact.rationals(matrix)
