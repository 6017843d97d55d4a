"""Well-conditioned solutions P of AᵀPA ⪯ r²P, which prove ‖Aᵏ‖ ≤ √cond(P)·rᵏ.

In continuous time the inequality is AᵀP + PA ⪯ 2·log(r)·P. Every P here has 1 as its smallest
eigenvalue, and `growth` stands for log r.

L-BFGS runs on SciPy's BLAS, and so does all that it calls here: the threads of NumPy's own BLAS and
of SciPy's stall each other when they take turns.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Self

import numpy as np
from scipy.linalg import (
    cholesky,
    eig,
    get_blas_funcs,
    get_lapack_funcs,
    norm,
    solve_triangular,
    svdvals,
)
from scipy.linalg.blas import zgemm, ztrsv
from scipy.linalg.lapack import ztrtri
from scipy.optimize import OptimizeResult, minimize

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics.norms import contracts, spectral_norms
from optlti.numerics.poles import Poles
from optlti.numerics.triangular import Triangular

#: The largest eigenvalue is smoothed to the Schatten norms of these orders, powers of 2, in turn.
_SHARPNESS = (4, 16, 64, 256)

#: The columns of P that are solved between two matrix products. The rest is done without threads.
_PANEL = 32

#: Past this many states the search is in single precision, and this keeps it from slow underflow.
_SINGLE, _TINY = 48, 1e-15

#: P holds the square of the constant, which has to fit in a float.
MAX_CONSTANT = 1e140


def low_order(form: Triangular, growth: float) -> tuple[Array, Array]:
    """Return the least √cond(P) of each 1×1 or 2×2 matrix of a batch, and P.

    With poles a and b, and N the traceless part of A, the least is C = 2‖N‖/(g + √(g² + |a − b|²)),
    where g² = (r² − |a|²)(r² − |b|²)/r². Then P stretches N's leading singular vector by C.
    """
    values, logs = form.poles.values, form.poles.logs
    if values.shape[-1] == 1:
        return np.ones(len(values)), np.ones((len(values), 1, 1))
    slack = np.minimum(logs.real - growth, 0)
    apart = values[:, 0] - values[:, 1]
    if form.poles.continuous:
        room = 2 * np.sqrt(-slack).prod(axis=1)
    else:
        room = math.exp(growth) * np.sqrt(-np.expm1(2 * slack)).prod(axis=1)
        close = abs(apart) < 1e-3 * abs(values.real).min(axis=1)
        apart[close] = values[close, 1] * np.expm1(logs[close, 0] - logs[close, 1])
    traceless = form.T.astype(complex)
    traceless[:, 0, 0], traceless[:, 1, 1] = apart / 2, -apart / 2
    N = _in_states(form, traceless)
    size, allowed = 2 * spectral_norms(N), room + np.hypot(room, abs(apart))
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        constants = np.where(size <= allowed * (1 + 1e-15), 1.0, size / allowed)
        N = np.nan_to_num(N / size[:, None, None])
        (first, _), (cross, second) = (N.conj().mT @ N).transpose(1, 2, 0)
        angle = np.arctan2(2 * abs(cross), (first - second).real) / 2
        v = np.column_stack([np.cos(angle), np.sin(angle) * np.sign(cross + (cross == 0))])
        stretch = (constants**2 - 1)[:, None] * v
        return constants, np.eye(2) + stretch[:, :, None] * v[:, None].conj()


def _in_states(form: Triangular, T: Array) -> Array:
    A = form.basis @ T @ form.inverse
    return A.real if form.is_real else A


class Optimizer:
    """The search for a small √cond(P) at any order, for one matrix after another.

    P solves a Lyapunov equation whose weight KKᴴ is improved by L-BFGS, so every step is valid.
    The last weight is tried first, since it mostly serves a neighbouring mode as well.
    """

    def __init__(self, growth: float, nearby: dict[bytes, Array] | None = None) -> None:
        """The searches at a row of close rates may share the `nearby` weight of each matrix."""
        self.growth, self._weight, self._nearby = growth, np.empty((0, 0)), nearby

    def __call__(self, form: Triangular, enough: float) -> tuple[float, Array]:
        """Return √cond(P) and P; the search stops once it is down to `enough`."""
        (A,) = _in_states(form, form.T)
        if contracts(A, form.poles.continuous, self.growth):
            return 1.0, np.eye(len(A))
        nearby, key = {} if self._nearby is None else self._nearby, A.tobytes()
        best = self._search(_Frame.of(form, self.growth), enough, nearby.get(key))
        self._weight = nearby[key] = _times(best.into.conj().T, best.K)
        # The real part of a solution is one too, and no worse conditioned.
        factor = np.vstack([best.into.real, best.into.imag]) if form.is_real else best.into
        factor = factor * svdvals(best.back)[0]
        largest, *_, smallest = svdvals(factor)
        if largest < 1e6:
            factor, largest = factor / smallest, largest / smallest
        return float(largest), factor.conj().T @ factor

    def _search(self, frame: "_Frame", enough: float, near: Array | None) -> "_Frame":
        if (reused := frame.weighted(self._weight)) and reused.constant <= enough:
            return reused
        warm = None if near is None else frame.weighted(near)
        starts = [warm] if warm else filter(None, [frame.whitened(), frame.modal()])
        best = frame = min(starts, key=lambda each: each.constant)
        steps = min(60, max(5, 10**8 // len(frame.B) ** 3))
        for sharpness in progress(_SHARPNESS[-1:] if warm else _SHARPNESS, "Lyapunov function"):
            if best.constant <= enough:
                break
            frame = frame.improved(sharpness, steps, enough).whitened()
            best = min(best, frame, key=lambda each: each.constant)
        return best


@dataclass(frozen=True, eq=False)
class _Frame:
    """The equation BᴴP + PB = −KKᴴ, with B triangular, in coordinates z = into·x, x = back·z."""

    B: Array
    K: Array
    into: Array
    back: Array

    @classmethod
    def of(cls, form: Triangular, growth: float) -> Self:
        """Shift by the rate, map the disc to the half plane, and start from the identity weight."""
        T, identity = form.T[0], np.eye(form.T.shape[-1])
        logs = form.poles.logs[0] - growth
        if logs.real.max() >= 0:
            raise too_close()
        if form.poles.continuous:
            B = T - growth * identity
            B, K = B / abs(logs).max(), form.basis[0].conj().T
        else:
            r = math.exp(growth)
            poles, plus_one = Poles(form.poles.values[0] / r, logs, False).half_plane()
            inverse = solve_triangular(np.triu(T, 1) / r + np.diag(plus_one), identity)
            B, K = np.diag(poles) - 2 * np.triu(inverse, 1), (form.basis[0] @ inverse).conj().T
        return cls(B, K, form.inverse[0], form.basis[0])

    @cached_property
    def constant(self) -> float:
        """√cond(P), once the frame is whitened."""
        return float(svdvals(self.into)[0] * svdvals(self.back)[0])

    def _solve(self, weight: Array, adjoint: bool = False) -> Array:
        """Solve BᴴP + PB = −weight, or its adjoint, a column at a time.

        LAPACK's routine for this perturbs the poles of a stiff system.
        """
        order = slice(None, None, -1 if adjoint else 1)
        B = (self.B.conj().T if adjoint else self.B)[order, order]
        P, poles = np.array(-weight[order, order], complex, order="F"), B.diagonal()
        with np.errstate(over="ignore", invalid="ignore"):
            for first in range(0, len(B), _PANEL):
                done, panel, rest = slice(first), slice(first, first + _PANEL), slice(first, None)
                own, shifted = P[rest, panel], np.array(B[rest, rest], complex, order="F")
                if first:  # the rows above are known by symmetry
                    P[done, panel] = P[panel, done].conj().T
                    own -= zgemm(1, P[rest, done], B[done, panel])
                    own -= zgemm(1, B[done, rest], P[done, panel], trans_a=2)
                diagonal = np.einsum("ii->i", shifted)
                for j, pole in enumerate(poles[panel].conj()):
                    np.add(poles[rest], pole, out=diagonal)
                    known = np.einsum("ik,k->i", own[:, :j], shifted[:j, j])
                    own[:, j] = ztrsv(shifted, own[:, j] - known, trans=2)
        if not abs(P).max() < MAX_CONSTANT**2:
            raise too_close()
        return (P + P.conj().T)[order, order] / 2

    def weighted(self, weight: Array) -> Self | None:
        """Return the whitened frame with a K that is given in the coordinates x, if it serves."""
        if weight.shape == self.K.shape:
            with suppress(ValueError):  # a weight of low rank may give this matrix a singular P
                return replace(self, K=_times(self.back.conj().T, weight)).whitened()
        return None

    @np.errstate(all="ignore")
    def modal(self) -> Self | None:
        """Return the whitened frame whose P is diagonal in balanced eigenvectors, if it serves."""
        poles, vectors = eig(self.B)
        with suppress(ValueError):
            rows = solve_triangular(vectors, np.eye(len(poles)))
            seen, reached = (
                norm(_times(self.back, vectors), axis=0),
                norm(_times(rows, self.into), axis=1),
            )
            return replace(self, K=rows.conj().T * np.sqrt(-poles.real * seen / reached)).whitened()
        return None

    def whitened(self) -> Self:
        """Return the frame in which P = I, reached in stages that rounding cannot upset."""
        frame, identity = self, np.eye(len(self.B))
        for _ in range(40):
            P = frame._solve(_gram(frame.K))
            settled = abs(P - identity).max() < 0.1 / len(P)
            R = cholesky(P) if settled else _rough_root(P)
            inverse = ztrtri(R)[0]
            B = np.triu(_times(R, frame.B, inverse), 1) + np.diag(np.diag(frame.B))
            K, back = _times(inverse.conj().T, frame.K), _times(frame.back, inverse)
            frame = type(self)(B, K, _times(R, frame.into), back)
            if settled:
                return frame
        raise too_close()

    def improved(self, sharpness: int, steps: int, enough: float) -> Self:
        """Return the frame with a weight that lowers a smooth upper bound on log cond(P)."""
        scale = np.sqrt(-np.diag(self.B).real)[:, None]

        def weight(x: Array) -> Array:
            return scale * x.view(complex).reshape(self.K.shape)

        # Any weight is valid, so single precision will do to find the way.
        kind = np.complex64 if len(scale) > _SINGLE else np.complex128
        trmm, trtri = get_blas_funcs("trmm", dtype=kind), get_lapack_funcs("trtri", dtype=kind)
        into, back = (
            np.asfortranarray(X / abs(X).max() + _TINY, kind)
            for X in (self.into, self.back.conj().T)
        )

        def objective(x: Array) -> tuple[float, Array]:
            K = weight(x)
            P = self._solve(_gram(K))
            P /= (size := np.trace(P).real)
            R = np.asfortranarray(cholesky(P + 1e-12 * np.eye(len(P))) + _TINY, kind)
            inverse = trtri(R)[0]
            above, up = _soft_norm(trmm(1, R, into), sharpness)
            below, down = _soft_norm(trmm(1, inverse, back, trans_a=2), sharpness)
            slope = trmm(1, inverse, trmm(1, inverse, up - down), side=1, trans_a=2)
            slope = _times(self._solve(slope, True), K)
            return above + below, (2 / size * scale * slope).ravel().view(float)

        goal = 2 * math.log(enough / abs(self.into).max() / abs(self.back).max())

        def stop(intermediate_result: OptimizeResult) -> None:
            if intermediate_result.fun < goal:
                raise StopIteration

        start = np.ascontiguousarray(self.K / scale).view(float).ravel()
        options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 1e-7}
        found = minimize(
            objective, start, jac=True, method="L-BFGS-B", callback=stop, options=options
        )
        return replace(self, K=weight(found.x))


def _rough_root(P: Array) -> Array:
    """Return the Cholesky factor of P with its diagonal raised, by as much as its rounding asks."""
    for share in 1e-9, 1e-6, 1e-3, 1:
        with suppress(np.linalg.LinAlgError):
            return cholesky(P + share * np.diag(abs(P.diagonal())))
    raise too_close()


def _soft_norm(X: Array, order: int) -> tuple[float, Array]:
    """Return the logarithm of the Schatten norm of XXᴴ, and (XXᴴ)^order scaled to unit trace."""
    size = float(abs(X).max())
    power, value = X / size, 2 * math.log(size)
    for k in range(order.bit_length()):
        power = _gram(power + _TINY)
        trace = float(np.trace(power).real)
        power *= 1 / trace
        value += math.log(trace) / 2**k
    return value, power


def _gram(X: Array) -> Array:
    """Return XXᴴ."""
    upper = get_blas_funcs("herk", [X])(1, X)
    upper += upper.conj().T
    np.einsum("ii->i", upper)[:] /= 2
    return upper


def _times(*factors: Array) -> Array:
    return reduce(partial(zgemm, 1), factors)


class TooClose(ValueError):
    """The refusal of a rate at which no P exists, or none that floats can hold."""


def too_close() -> TooClose:
    """Return that refusal, with its remedy."""
    return TooClose(
        "The rate is so close to that of the system, or the hump so high, that C would exceed "
        f"{MAX_CONSTANT:g} or drown in rounding. Give a larger rate, or rescale the states."
    )
