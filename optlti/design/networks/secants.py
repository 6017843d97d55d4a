"""The curvature of the variance where the modes mix: a model, mended by the last few gradients."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from optlti.core.checks import Array
from optlti.design.networks.frequencies import Frequencies
from optlti.design.networks.variables import Variables
from optlti.numerics.pairs import applied

#: A search that lasts this many steps is a hard one, and gets the full model.
_HARD = 15

#: The model is renewed once the weights have moved by this share, or the eigenvalues' distance
#: from an end by this factor, but within these counts of steps.
_MOVED, _NEARED, _SOONEST, _LATEST = 0.05, 1.5, 3, 100

#: The steps that are remembered past a renewal.
_MEMORY = 6

#: The accuracy of the model's sum over frequencies, and the terms that it may always have.
_ROUGH, _TERMS = 1e-2, 1000


class Expansion(NamedTuple):
    """The eigenvalues and eigenvectors of Λ, and in that basis Bᵀ, C and the slope of J by Λ."""

    frequencies: Frequencies
    values: Array
    V: Array
    sides: list[Array]
    slope: Array


class Secants:
    """A positive definite `matrix` for the Hessian of J, whose poles in λ are at the `ends`.

    J is the squared norm of the transfer function T, so its Hessian is 2⟨T′, T′⟩ + 2⟨T, T″⟩. The
    second term mostly stands for both. It does not where few signals enter or leave: the weights
    can then cancel much of T, and J has a narrow valley that bends, so old steps mislead.
    """

    def __init__(self, variables: Variables, ends: Sequence[float], modes: Expansion) -> None:
        self._variables, self._ends = variables, ends
        self._pairs: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY)
        self._count, self._age, self._moved = 0, 0, np.zeros(variables.count)
        self._clearances = self._clear(modes)
        self.matrix = self._bending(modes)

    def learn(self, w: Array, step: Array, change: Array, modes: Expansion) -> None:
        """Take in a step from w that has led to these modes, and its change to the gradient."""
        self._pairs.append((step, change))
        self._count, self._age, self._moved = self._count + 1, self._age + 1, self._moved + step
        has_moved = np.linalg.norm(self._moved) > _MOVED * np.linalg.norm(w)
        has_moved |= abs(self._clear(modes) - self._clearances).max() > math.log(_NEARED)
        if self._age < (_SOONEST if has_moved else _LATEST):
            self._update(step, change)
            return
        self._age, self._moved, self.matrix = 0, 0 * step, self._bending(modes)
        self._clearances = self._clear(modes)
        if self._count >= _HARD:
            self.matrix += self._gauss_newton(modes)
        for pair in self._pairs:
            self._update(*pair)

    def _clear(self, modes: Expansion) -> Array:
        """Return the logarithm of each end's distance from the eigenvalues."""
        return np.log(abs(modes.values[:, None] - self._ends).min(axis=0))

    def _bending(self, modes: Expansion) -> Array:
        """Return the Hessian that J would have if its slope came from poles at the ends."""
        H = np.zeros((self._variables.count,) * 2)
        sizes, U = np.linalg.eigh(modes.slope + modes.slope.T)
        U = modes.V @ U * abs(sizes) ** 0.5
        V = modes.V * (1 / abs(modes.values[:, None] - self._ends)).sum(axis=1) ** 0.5
        self._variables.add_product(H, U @ U.T, V @ V.T)
        return np.tril(H) + np.tril(H, -1).T

    def _gauss_newton(self, modes: Expansion) -> Array:
        """Return 2⟨T′, T′⟩, which has a term for each frequency, input and output.

        If those are too many, a few random mixtures of the signals stand for them.
        """
        frequencies, values, V, sides, _ = modes
        rule = frequencies.rule(frequencies.panels(frequencies.angles(values), _ROUGH))
        inverse, E = rule.at(values)[1][:, None], self._variables.rows @ V
        room, rng = math.ceil(max(len(E), _TERMS) / len(inverse)), np.random.default_rng(0)
        few, many = sorted(sides, key=len)
        width, seen = min(len(few), math.isqrt(room)), []
        for S, most in ((few, width), (many, room // width)):
            if len(S) > most:
                S = rng.choice([-1, 1], (len(inverse), most, len(S))) @ S / math.sqrt(most)
            seen.append(applied(E, (inverse * S).T))
        terms = np.ascontiguousarray(seen[0][:, :, None] * (seen[1] * rule.slope)[:, None])
        terms = terms.reshape(len(E), -1).view(float)
        return 2 * (terms @ terms.T)

    def _update(self, step: Array, change: Array) -> None:
        """Apply the BFGS formula, with Powell's damping, which keeps the matrix definite."""
        image = self.matrix @ step
        if (expected := step @ image) > 0:
            if (found := step @ change) < 0.2 * expected:
                share = 0.8 * expected / (expected - found)
                change = share * change + (1 - share) * image
            rows = np.array([change / (step @ change), -image / expected])
            self.matrix += np.c_[change, image] @ rows
