"""The weights that squeeze the eigenvalues of Λ into the narrowest window: a semidefinite program.

It is solved by the primal-dual method of Helmberg, Rendl, Vanderbei and Wolkowicz, "An
interior-point method for semidefinite programming", with Mehrotra's corrector. Each weight enters
with rank one, so the Newton system is (EᵀXE) ∘ (EᵀS⁻¹E), and costs no more than its factorization.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, cholesky, lapack
from scipy.sparse.linalg import LinearOperator, eigsh

from optlti.core.checks import Array, Entries
from optlti.design.networks.steps import LIGHT, Solver, inner, inverted, reach, times
from optlti.design.networks.variables import Variables
from optlti.numerics.krylov import probe
from optlti.spectra.matrices.eigen import dense

#: Past this many nodes, Lanczos finds the longest step sooner than a dense routine.
_LANCZOS = 300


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
    """The slack S = sign·Λ − level·`identity` of one limit, and its multiplier X."""

    def __init__(self, limit: Limit, variables: Variables, degree: float) -> None:
        self.sign, self.start, self.speed = limit
        # A floor does not hold for a network's average, which gets a constant slack.
        self._average = (self.sign > 0 and variables.setting.leaderless) / variables.setting.size
        self._lift = self._average * degree

    def centred(self, M: Array) -> Array:
        """Return `identity` times M."""
        return M - self._average * M.sum(axis=0) if self._average else M

    def trace(self, M: Array) -> float:
        """Return that of `identity` times M."""
        return float(M.trace() - (self._average and self._average * M.sum()))

    def rise(self, t: float) -> float:
        """Return what takes the level to that of the limit at t."""
        return self.sign * self.start - self.level + t * self.speed

    def times(self, laplacian: Entries, t: float, M: Array) -> Array:
        """Return the change in S that a step makes, times M; a sparse Laplacian makes it cheap."""
        found = times(self.sign * laplacian, M)
        return found - rise * self.centred(M) if (rise := self.rise(t)) else found

    def place(self, laplacian: Array, level: float) -> None:
        self.level = level
        self.S = self.sign * laplacian + (self._lift + level * self._average)
        self.S[np.diag_indices(len(self.S))] -= level
        self.S_root = cholesky(self.S.T, lower=True, check_finite=False)
        self.inverse = inverted(self.S_root)

    def weigh(self, X: Array) -> None:
        self.X_root, self.X = cholesky(X.T, lower=True, check_finite=False), X


def _reach(root: Array, step: Callable[[Array], Array], tolerance: float) -> float:
    """Return the multiple of a step, known by its products, that makes a matrix singular."""
    if (n := len(root)) > _LANCZOS:

        def scaled(x: Array) -> Array:
            return blas.dtrsv(root, step(blas.dtrsv(root, x, lower=1, trans=1)), lower=1) - x

        operator, start = LinearOperator((n, n), scaled, dtype=float), probe(n)
        least = 1 + eigsh(operator, 1, which="SA", v0=start, ncv=10, tol=tolerance)[0][0]
    else:
        whole = lapack.dsygst(step(np.eye(n)), root, lower=True)[0]
        least = lapack.dsyevr(whole, False, "I", True, il=1, iu=1, abstol=1e-3)[0][0]
    return 1 / max(-least, 0.1)


class _Step(NamedTuple):
    y: Array
    z: Array
    laplacian: Entries
    X: list[Array]
    #: The shares of it that the weights can take, and the multipliers.
    lengths: tuple[float, float]


class Program:
    """Maximize t within limits that may change from step to step.

    The unknowns are w and t, and the multipliers are an X for each limit and z for w ≥ 0.
    """

    def __init__(self, variables: Variables, w: Array, floor: Limit) -> None:
        """Begin at weights whose eigenvalues are above the start of the floor."""
        self._variables, self._cones, self._count = variables, list[_Cone](), 0.0
        self._place(w, [])
        self._z = LIGHT * self._reciprocal
        self._count += LIGHT * len(w) * (not variables.signed)
        self.add(floor)

    def add(self, limit: Limit) -> None:
        """Add a limit whose start the weights are within, with a multiplier on the central path."""
        laplacian = dense(self._variables.laplacian(self.w))
        cone = _Cone(limit, self._variables, laplacian.diagonal().mean())
        cone.place(laplacian, limit.sign * limit.start)
        cone.weigh(cone.inverse * (self.gap / self._count if self._cones else 1))
        self._cones.append(cone)
        self._count += len(laplacian)

    def aim(self, limits: Sequence[Limit]) -> None:
        """Replace the limits. The steps that follow take each level onto its new one."""
        for cone, limit in zip(self._cones, limits, strict=True):
            _, cone.start, cone.speed = limit
        size = sum(cone.speed * cone.trace(cone.X) for cone in self._cones)
        # Counting t from about where the levels are keeps the digits of a short step.
        t = -sum(cone.rise(0) * cone.trace(cone.X) for cone in self._cones) / size
        self._z = self._z / size
        for cone in self._cones:
            cone.start += cone.sign * t * cone.speed
            cone.X, cone.X_root = cone.X / size, cone.X_root / size**0.5

    def _place(self, w: Array, levels: Iterable[float]) -> None:
        laplacian = dense(self._variables.laplacian(w))
        for cone, level in zip(self._cones, levels, strict=True):
            cone.place(laplacian, level)
        self.w = w
        self._reciprocal = np.zeros(len(w)) if self._variables.signed else 1 / w

    @property
    def ends(self) -> list[float]:
        """The floor and any ceiling that the eigenvalues are within now."""
        return [cone.sign * cone.level for cone in self._cones]

    @property
    def gap(self) -> float:
        return float(sum(inner(cone.X, cone.S) for cone in self._cones) + self._z @ self.w)

    def cut(self) -> Cut:
        sizes = {cone.sign: cone.trace(cone.X) for cone in self._cones}
        constant = sum(c.sign * self._variables.gains @ c.X.diagonal() for c in self._cones)
        slopes = np.sum([c.sign * self._variables.forms(c.X) for c in self._cones], axis=0)
        return Cut(sizes[1], sizes.get(-1, 0.0), constant, slopes)

    def _system(self) -> tuple[Solver, Array]:
        """Return the Newton system, and what the levels' distance from their limits asks of it."""
        variables, count = self._variables, len(self.w)
        M, lag = np.zeros((count + 1,) * 2), np.zeros(count + 1)
        for cone in self._cones:
            variables.add_product(M[:-1, :-1], cone.X, cone.inverse)
            if cone.speed or cone.rise(0):
                X, inverse = cone.centred(cone.X).T, cone.centred(cone.inverse).T
                trace = np.einsum("ij,ji", X, inverse)
                row = np.append(cone.sign * variables.products(X, inverse), -cone.speed * trace)
                M[-1] -= cone.speed * row
                lag += cone.rise(0) * row
        border = None if variables.summed is None else np.append(variables.summed, 0)
        return Solver(M, np.append(self._z * self._reciprocal, 0), border), lag

    def _step(self, solve: Solver, lag: Array, mu: float, trial: _Step | None) -> _Step:
        """Return the Newton step toward SX = μ, less the second-order term of any `trial` step."""
        variables, cones, seconds = self._variables, self._cones, []
        aim = (LIGHT * mu - (trial.z * trial.y[:-1] if trial else 0)) * self._reciprocal
        right = np.append(aim, 1.0) + lag
        if trial:
            parts = zip(cones, trial.X, strict=True)
            seconds = [cone.times(trial.laplacian, trial.y[-1], x) for cone, x in parts]
        for cone, second in zip(cones, seconds, strict=False):
            forms = mu * variables.forms(cone.inverse) - variables.products(cone.inverse, second.T)
            trace = mu * cone.trace(cone.inverse) - inner(cone.inverse, second)
            right += np.append(cone.sign * forms, -cone.speed * trace)
        y, tolerance, X = solve(right), 1e-2 if trial else 3e-2, []
        moved = variables.laplacian(y[:-1], with_gains=False)
        for k, cone in enumerate(cones):
            product = cone.times(moved, y[-1], cone.X)
            if trial:
                product += seconds[k]
                product[np.diag_indices(len(product))] -= mu
            half = times(cone.inverse, product)
            X.append((half + half.T) / -2 - cone.X)
        z = aim - self._z * (1 + y[:-1] * self._reciprocal)
        primal = min(_reach(c.S_root, partial(c.times, moved, y[-1]), tolerance) for c in cones)
        dual = min(
            _reach(c.X_root, partial(times, x), tolerance) for c, x in zip(cones, X, strict=True)
        )
        lengths = np.array([primal, dual])
        if not variables.signed:
            lengths = np.minimum(lengths, [reach(self.w, y[:-1]), reach(self._z, z)])
        # A short step shows a point that is off centre, so it stops further from the boundary.
        share = 0.85 + 0.14 * min(*lengths, 1) if trial else 1
        return _Step(y, z, moved, X, tuple(np.minimum(share * lengths, 1)))

    def advance(self) -> bool:
        """Take a step, unless rounding leaves none."""
        cones, system, gap = self._cones, self._system(), self.gap
        trial = self._step(*system, 0.0, None)
        primal, dual = trial.lengths
        after = np.vdot(self._z + dual * trial.z, self.w + primal * trial.y[:-1])
        for cone, x in zip(cones, trial.X, strict=True):
            X = cone.X + dual * x
            moved = cone.sign * self._variables.forms(X) @ trial.y[:-1]
            after += inner(X, cone.S) + primal * (moved - cone.rise(trial.y[-1]) * cone.trace(X))
        mu = gap / self._count * np.clip(after / gap, 0, 1) ** max(1.5, 3 * min(primal, dual) ** 2)
        step = self._step(*system, mu, trial)
        w, z, Xs = self.w, self._z, [cone.X for cone in cones]
        levels, rises = np.transpose([(cone.level, cone.rise(step.y[-1])) for cone in cones])
        for primal, dual in np.outer([1, 0.8, 0.4], step.lengths):
            with suppress(np.linalg.LinAlgError):  # Lanczos can overlook the lowest eigenvalue
                for cone, X, x in zip(cones, Xs, step.X, strict=True):
                    cone.weigh(X + dual * x)
                self._z = z + dual * step.z
                self._place(w + primal * step.y[:-1], levels + primal * rises)
                return True
        return False
