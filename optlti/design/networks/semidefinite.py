"""The weights that squeeze the eigenvalues of Λ into the narrowest window: a semidefinite program.

It is solved by the primal-dual method of Helmberg, Rendl, Vanderbei and Wolkowicz, "An
interior-point method for semidefinite programming", with Mehrotra's corrector. Each weight enters
with rank one, so the Newton system is (EᵀXE) ∘ (EᵀS⁻¹E), and costs no more than its factorization.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, eigsh

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.design.networks.steps import solver, step_length
from optlti.design.networks.variables import Variables
from optlti.spectra.matrices.eigen import Entries, dense

_STEPS = 80

#: Past this many nodes, Lanczos finds the longest step sooner than a dense routine.
_LANCZOS = 300

#: The gap in t that is sought.
_GAP = 1e-8


class Limit(NamedTuple):
    """The constraint sign·Λ ⪰ sign·start + t·speed: a floor for sign = 1, a ceiling for −1."""

    sign: int
    start: float
    speed: float


class Cut(NamedTuple):
    """The inequality low·m − high·L ≤ constant + slopesᵀw, which holds for all weights w."""

    low: float
    high: float
    constant: float
    slopes: Array


class _Cone:
    """The slack S of one limit, and its multiplier X."""

    def __init__(self, limit: Limit, variables: Variables, degree: float) -> None:
        n, (self.sign, self._start, self._speed) = variables.setting.size, limit
        # A floor does not hold for a network's average, which gets a constant slack.
        self._average = (self.sign > 0 and variables.setting.leaderless) / n
        self.identity = np.eye(n) - self._average
        self.T, self._lift = self._speed * self.identity, self._average * degree

    def change(self, laplacian: Array, t: float) -> Array:
        return self.sign * laplacian - t * self.T

    def T_times(self, M: Array) -> Array:
        return self._speed * (M - self._average * M.sum(axis=0))

    def relative(self, laplacian: Entries, t: float) -> Array:
        """Return the `change` times S⁻¹, which a sparse Laplacian makes cheap."""
        return self.sign * (laplacian @ self.inverse) - t * self.T_times(self.inverse)

    def place(self, laplacian: Array, t: float) -> None:
        self.S = self.change(laplacian, t) - self.sign * self._start * self.identity + self._lift
        self.S_root = _inverse_root(self.S)
        self.inverse = self.S_root.T @ self.S_root

    def weigh(self, X: Array) -> None:
        self.X_root, self.X = _inverse_root(X), X


def _inverse_root(S: Array) -> Array:
    """Return the inverse of the lower Cholesky factor."""
    root, failed = lapack.dpotrf(S, lower=True)
    if failed:
        raise np.linalg.LinAlgError
    return lapack.dtrtri(root, lower=True, overwrite_c=True)[0]


def _room(inverse_root: Array, step: Array) -> float:
    """Return the share of a step, up to all of it, that keeps a matrix positive definite."""
    if (n := len(step)) > _LANCZOS:
        scaled = LinearOperator(
            (n, n), lambda x: inverse_root @ (step @ (x @ inverse_root)) - x, dtype=float
        )
        least = 1 + eigsh(scaled, 1, which="SA", v0=np.cos(np.arange(n) ** 2), tol=1e-3)[0][0]
    else:
        scaled = inverse_root @ step @ inverse_root.T
        least = lapack.dsyevr(scaled, compute_v=False, range="I", il=1, iu=1, abstol=1e-3)[0][0]
    return 1 / max(1, -least / 0.97)


class _Step(NamedTuple):
    y: Array
    z: Array
    S: list[Array]
    X: list[Array]
    #: Each step in S, times S⁻¹.
    relative: list[Array]
    #: The shares of it that the weights can take, and the multipliers.
    lengths: tuple[float, float]


class _Program:
    """The unknowns w and t, and the multipliers: X for each limit, and z for w ≥ 0."""

    def __init__(self, variables: Variables, limits: Sequence[Limit], w: Array, t: float) -> None:
        degree = variables.laplacian(w).diagonal().mean()
        self._variables, self._cones = variables, [_Cone(x, variables, degree) for x in limits]
        self._degree = len(limits) * variables.setting.size + len(w) * (not variables.signed)
        self._place(w, t)
        mu = 1 / sum(np.vdot(cone.T, cone.inverse) for cone in self._cones)
        for cone in self._cones:
            cone.weigh(mu * cone.inverse)
        self._z = mu * self._reciprocal

    def _place(self, w: Array, t: float) -> None:
        laplacian = dense(self._variables.laplacian(w))
        for cone in self._cones:
            cone.place(laplacian, t)
        self.w, self._t = w, t
        self._reciprocal = np.zeros(len(w)) if self._variables.signed else 1 / w

    @property
    def gap(self) -> float:
        return float(sum(np.vdot(cone.X, cone.S) for cone in self._cones) + self._z @ self.w)

    def cut(self) -> Cut:
        sizes = {cone.sign: float(np.vdot(cone.X, cone.identity)) for cone in self._cones}
        X = np.sum([cone.sign * cone.X for cone in self._cones], axis=0)
        constant = self._variables.gains @ X.diagonal()
        return Cut(sizes[1], sizes.get(-1, 0.0), constant, self._variables.forms(X))

    def _solver(self) -> Callable[[Array], Array]:
        variables, count = self._variables, len(self.w)
        M = np.zeros((count + 1,) * 2)
        for cone in self._cones:
            variables.add_product(M[:-1, :-1], 1.0, cone.X, cone.inverse)
            along = cone.X @ cone.T_times(cone.inverse)
            M[-1] += np.append(-cone.sign * variables.forms(along), np.vdot(cone.T, along))
        border = None if variables.summed is None else np.append(variables.summed, 0)
        return solver(M, np.append(self._z * self._reciprocal, 0), border)

    def _step(self, solve: Callable[[Array], Array], aims: list[Array], aim: Array) -> _Step:
        """Return the Newton step toward X = aims and z = aim at the present slacks."""
        variables, cones, right = self._variables, self._cones, np.append(aim, 1.0)
        for cone, goal in zip(cones, aims, strict=True):
            right += np.append(cone.sign * variables.forms(goal), -np.vdot(cone.T, goal))
        y = solve(right)
        moved = variables.laplacian(y[:-1], with_gains=False)
        S = [cone.change(dense(moved), y[-1]) for cone in cones]
        relative = [cone.relative(moved, y[-1]) for cone in cones]
        X = [a - c.X - c.X @ r for c, a, r in zip(cones, aims, relative, strict=True)]
        X, z = [(x + x.T) / 2 for x in X], aim - self._z * (1 + y[:-1] * self._reciprocal)
        primal = min(_room(cone.S_root, s) for cone, s in zip(cones, S, strict=True))
        dual = min(_room(cone.X_root, x) for cone, x in zip(cones, X, strict=True))
        if not variables.signed:
            primal, dual = (
                min(primal, step_length(self.w, y[:-1])),
                min(dual, step_length(self._z, z)),
            )
        return _Step(y, z, S, X, relative, (primal, dual))

    def advance(self) -> None:
        cones, solve, gap = self._cones, self._solver(), self.gap
        trial = self._step(solve, [np.zeros_like(cone.X) for cone in cones], 0 * self._z)
        (primal, dual), parts = trial.lengths, list(zip(cones, trial.X, trial.S, strict=True))
        after = sum(np.vdot(c.X + dual * x, c.S + primal * s) for c, x, s in parts)
        after += np.vdot(self._z + dual * trial.z, self.w + primal * trial.y[:-1])
        mu = gap / self._degree * min(1, after / gap) ** max(2, 3 * min(primal, dual) ** 2)
        aims = [mu * c.inverse - x @ r for (c, x, _), r in zip(parts, trial.relative, strict=True)]
        step = self._step(solve, aims, (mu - trial.z * trial.y[:-1]) * self._reciprocal)
        primal, dual = step.lengths
        for cone, x in zip(cones, step.X, strict=True):
            cone.weigh(cone.X + dual * x)
        self._z = self._z + dual * step.z
        self._place(self.w + primal * step.y[:-1], self._t + primal * step.y[-1])


def squeeze(
    variables: Variables, limits: Sequence[Limit], w: Array, t: float
) -> tuple[Array, list[Cut]]:
    """Maximize t from a strictly feasible start; return the weights, and the last few cuts."""
    program = _Program(variables, limits, w, t)
    cuts, gap = [program.cut()], program.gap
    for _ in progress(range(_STEPS), "weights", math.inf):
        try:
            program.advance()
        except np.linalg.LinAlgError:  # rounding has the last word
            break
        cuts = [*cuts[-3:], program.cut()]
        earlier, gap = gap, program.gap
        if gap < _GAP or 0.8 * earlier < gap < 30 * _GAP:
            break
    return program.w, cuts
