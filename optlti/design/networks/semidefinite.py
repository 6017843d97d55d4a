"""The weights that squeeze the eigenvalues of Λ into the narrowest window: a semidefinite program.

It is solved by the primal-dual method of Helmberg, Rendl, Vanderbei and Wolkowicz, "An
interior-point method for semidefinite programming", with Mehrotra's corrector. Each weight enters
with rank one, so the Newton system is (EᵀXE) ∘ (EᵀS⁻¹E), and costs no more than its factorization.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, cholesky, lapack
from scipy.sparse.linalg import LinearOperator, eigsh

from optlti.core.checks import Array, Entries
from optlti.core.progress import progress
from optlti.design.networks.steps import LIGHT, Solver, inverted, reach
from optlti.design.networks.variables import Variables
from optlti.spectra.matrices.eigen import dense

_STEPS = 80

#: Past this many nodes, Lanczos finds the longest step sooner than a dense routine.
_LANCZOS = 300

#: The gap in t that is sought.
_GAP = 1e-8

#: The gap at which weights are first worth a look, and the least from which a program may resume.
_FIRST, _KEPT = 3e-2, 1e-5

#: A program resumes at a point if its new limits widen the gap there by no more than this multiple.
_RETREAT = 1.0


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
    """The slack S of one limit, and its multiplier X. The limit's t multiplies speed·`identity`."""

    def __init__(self, limit: Limit, variables: Variables, degree: float) -> None:
        self.sign, self._start, self.speed = limit
        # A floor does not hold for a network's average, which gets a constant slack.
        self._average = (self.sign > 0 and variables.setting.leaderless) / variables.setting.size
        self._lift = self._average * degree

    def centred(self, M: Array) -> Array:
        """Return `identity` times M."""
        return M - self._average * M.sum(axis=0) if self._average else M

    def trace(self, M: Array) -> float:
        """Return that of `identity` times M."""
        return float(M.trace() - (self._average and self._average * M.sum()))

    def times(self, laplacian: Entries, t: float, M: Array) -> Array:
        """Return the change in S that a step makes, times M; a sparse Laplacian makes it cheap."""
        found = (self.sign * laplacian) @ M
        return found - (t * self.speed) * self.centred(M) if self.speed else found

    def place(self, laplacian: Array, t: float) -> None:
        shift = self.sign * self._start + t * self.speed
        self.S = self.sign * laplacian + (self._lift + shift * self._average)
        self.S[np.diag_indices(len(self.S))] -= shift
        self.S_root = cholesky(self.S.T, lower=True, check_finite=False)
        self.inverse = inverted(self.S_root)

    def weigh(self, X: Array) -> None:
        self.X_root, self.X = cholesky(X.T, lower=True, check_finite=False), X


def _reach(root: Array, step: Callable[[Array], Array], tolerance: float) -> float:
    """Return the multiple of a step, known by its products, that makes a matrix singular."""
    if (n := len(root)) > _LANCZOS:

        def scaled(x: Array) -> Array:
            return blas.dtrsv(root, step(blas.dtrsv(root, x, lower=1, trans=1)), lower=1) - x

        operator, start = LinearOperator((n, n), scaled, dtype=float), np.cos(np.arange(n) ** 2)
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


class _Iterate(NamedTuple):
    """A point of a program, at which each limit is sign·Λ ⪰ level."""

    w: Array
    levels: list[float]
    X: list[Array]
    z: Array
    gap: float


class _Program:
    """The unknowns w and t, and the multipliers: X for each limit, and z for w ≥ 0."""

    def __init__(self, variables: Variables, limits: Sequence[Limit], w: Array) -> None:
        degree = variables.laplacian(w).diagonal().mean()
        self._variables, self._cones = variables, [_Cone(x, variables, degree) for x in limits]
        self._degree = float(len(limits) * variables.setting.size)
        self._degree += LIGHT * len(w) * (not variables.signed)
        self._limits = limits

    def start(self, w: Array, t: float) -> None:
        """Begin at strictly feasible weights."""
        self._place(w, t)
        mu = 1 / sum(cone.speed * cone.trace(cone.inverse) for cone in self._cones)
        for cone in self._cones:
            cone.weigh(mu * cone.inverse)
        self._z = LIGHT * mu * self._reciprocal

    def resume(self, known: _Iterate) -> bool:
        """Begin at a point of another program, unless its limits are too far from these."""
        if len(known.X) != len(self._cones) or not all(x.speed for x in self._limits):
            return False
        pairs = zip(self._limits, known.levels, strict=True)
        reached = np.array([(level - x.sign * x.start) / x.speed for x, level in pairs])
        sizes = np.array([c.speed * c.trace(X) for c, X in zip(self._cones, known.X, strict=True)])
        if sizes @ (reached - reached.min()) > _RETREAT * known.gap:
            return False
        self._place(known.w, reached.min())
        for cone, X in zip(self._cones, known.X, strict=True):
            cone.weigh(X / sizes.sum())
        self._z = known.z / sizes.sum()
        return True

    def _place(self, w: Array, t: float) -> None:
        laplacian = dense(self._variables.laplacian(w))
        for cone in self._cones:
            cone.place(laplacian, t)
        self.w, self._t = w, t
        self._reciprocal = np.zeros(len(w)) if self._variables.signed else 1 / w

    @property
    def gap(self) -> float:
        return float(sum(np.vdot(cone.X, cone.S) for cone in self._cones) + self._z @ self.w)

    def iterate(self) -> _Iterate:
        levels = [x.sign * x.start + self._t * x.speed for x in self._limits]
        return _Iterate(self.w, levels, [cone.X for cone in self._cones], self._z, self.gap)

    def cut(self) -> Cut:
        sizes = {cone.sign: cone.trace(cone.X) for cone in self._cones}
        constant = sum(c.sign * self._variables.gains @ c.X.diagonal() for c in self._cones)
        slopes = np.sum([c.sign * self._variables.forms(c.X) for c in self._cones], axis=0)
        return Cut(sizes[1], sizes.get(-1, 0.0), constant, slopes)

    def _solver(self) -> Solver:
        variables, count = self._variables, len(self.w)
        M = np.zeros((count + 1,) * 2)
        for cone in self._cones:
            variables.add_product(M[:-1, :-1], cone.X, cone.inverse)
            if cone.speed:
                X, inverse = cone.centred(cone.X).T, cone.centred(cone.inverse).T
                M[-1, :-1] -= cone.sign * cone.speed * variables.products(X, inverse)
                M[-1, -1] += cone.speed**2 * np.einsum("ij,ji", X, inverse)
        border = None if variables.summed is None else np.append(variables.summed, 0)
        return Solver(M, np.append(self._z * self._reciprocal, 0), border)

    def _step(self, solve: Solver, mu: float, trial: _Step | None) -> _Step:
        """Return the Newton step toward SX = μ, less the second-order term of any `trial` step."""
        variables, cones, seconds = self._variables, self._cones, []
        aim = (LIGHT * mu - (trial.z * trial.y[:-1] if trial else 0)) * self._reciprocal
        right = np.append(aim, 1.0)
        if trial:
            parts = zip(cones, trial.X, strict=True)
            seconds = [cone.times(trial.laplacian, trial.y[-1], x) for cone, x in parts]
        for cone, second in zip(cones, seconds, strict=False):
            forms = mu * variables.forms(cone.inverse) - variables.products(cone.inverse, second.T)
            trace = mu * cone.trace(cone.inverse) - np.vdot(cone.inverse, second)
            right += np.append(cone.sign * forms, -cone.speed * trace)
        y, tolerance, X = solve(right), 1e-2 if trial else 3e-2, []
        moved = variables.laplacian(y[:-1], with_gains=False)
        for k, cone in enumerate(cones):
            product = cone.times(moved, y[-1], cone.X)
            if trial:
                product += seconds[k]
                product[np.diag_indices(len(product))] -= mu
            half = cone.inverse @ product
            X.append((half + half.T) / -2 - cone.X)
        z = aim - self._z * (1 + y[:-1] * self._reciprocal)
        primal = min(_reach(c.S_root, partial(c.times, moved, y[-1]), tolerance) for c in cones)
        dual = min(_reach(c.X_root, x.dot, tolerance) for c, x in zip(cones, X, strict=True))
        lengths = np.array([primal, dual])
        if not variables.signed:
            lengths = np.minimum(lengths, [reach(self.w, y[:-1]), reach(self._z, z)])
        # A short step shows a point that is off centre, so it stops further from the boundary.
        share = 0.85 + 0.14 * min(*lengths, 1) if trial else 1
        return _Step(y, z, moved, X, tuple(np.minimum(share * lengths, 1)))

    def advance(self) -> bool:
        """Take a step, unless rounding leaves none."""
        cones, solve, gap = self._cones, self._solver(), self.gap
        trial = self._step(solve, 0.0, None)
        primal, dual = trial.lengths
        after = np.vdot(self._z + dual * trial.z, self.w + primal * trial.y[:-1])
        for cone, x in zip(cones, trial.X, strict=True):
            X = cone.X + dual * x
            moved = cone.sign * self._variables.forms(X) @ trial.y[:-1]
            after += np.vdot(X, cone.S) + primal * (
                moved - trial.y[-1] * cone.speed * cone.trace(X)
            )
        mu = gap / self._degree * np.clip(after / gap, 0, 1) ** max(1.5, 3 * min(primal, dual) ** 2)
        step = self._step(solve, mu, trial)
        w, t, z, Xs = self.w, self._t, self._z, [cone.X for cone in cones]
        for primal, dual in np.outer([1, 0.8, 0.4], step.lengths):
            with suppress(np.linalg.LinAlgError):  # Lanczos can overlook the lowest eigenvalue
                for cone, X, x in zip(cones, Xs, step.X, strict=True):
                    cone.weigh(X + dual * x)
                self._z = z + dual * step.z
                self._place(w + primal * step.y[:-1], t + primal * step.y[-1])
                return True
        return False


class Squeeze:
    """A series of programs on the same edges, each of which begins at a point of the last."""

    def __init__(self, variables: Variables, w: Array) -> None:
        self._variables, self._start, self._passed = variables, w, list[_Iterate]()

    def __call__(self, limits: Sequence[Limit], t: float) -> Iterator[tuple[Array, list[Cut]]]:
        """Maximize t, which is strictly feasible at the first weights.

        Yield the weights and the last few cuts whenever the gap has fallen tenfold, and at the end.
        """
        program, passed = _Program(self._variables, limits, self._start), self._passed
        while passed and not program.resume(passed[-1]):
            passed.pop()
        if not passed:
            program.start(self._start, t)
        cuts, gap, due = [program.cut()], program.gap, _FIRST
        for _ in progress(range(_STEPS), "weights", math.inf):
            if not program.advance():
                break
            cuts = [*cuts[-3:], program.cut()]
            earlier, gap = gap, program.gap
            if gap < _GAP or 0.8 * earlier < gap < 100 * _GAP:
                break
            if _KEPT < gap < (passed[-1].gap / 10 if passed else 100 * _FIRST):
                passed.append(program.iterate())
            if gap < due:
                due = gap / 10
                yield program.w, cuts
        yield program.w, cuts
