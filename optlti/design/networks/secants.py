"""The curvature of the variance where the modes mix: a model, mended by the last few gradients."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from optlti.core.checks import Array
from optlti.design.networks.frequencies import Frequencies, Rule
from optlti.design.networks.variables import Variables
from optlti.numerics.pairs import applied

#: A search that lasts this many steps is a hard one, and gets the full model.
_HARD = 15

#: The model is renewed once the weights have moved by this share, or the eigenvalues' distance
#: from an end by this factor, but within these counts of steps.
_MOVED, _NEARED, _SOONEST, _LATEST = 0.05, 1.5, 3, 100

#: The steps that are remembered, and those that outlast a renewal of the whole model.
_MEMORY, _KEPT = 30, 6

#: A step that takes this share off J gives T″ another weight, so that earlier ones mislead.
_PLUNGE = 1e-3

#: The scale of the second term moves by this factor after a step that proves it wrong.
_RESCALE = 1.5

#: The accuracy of the model's sum over frequencies, and the terms that it may always have.
_ROUGH, _TERMS = 1e-2, 1000


class Expansion(NamedTuple):
    """The eigenvalues and eigenvectors of Λ, and in that basis Bᵀ, C and the slope of J by Λ."""

    frequencies: Frequencies
    values: Array
    V: Array
    sides: list[Array]
    slope: Array


class _Linearized:
    """Real `samples` of T whose squares sum to about J, and their `slopes`, a row for each weight.

    There is one for each frequency, input and output. If those are too many, a few random mixtures
    of the signals stand for them, and it `is_mixed`.
    """

    def __init__(self, variables: Variables, modes: Expansion, rule: Rule | None = None) -> None:
        frequencies, values, V, sides, _ = modes
        self.rule = rule or frequencies.rule(frequencies.panels(frequencies.angles(values), _ROUGH))
        (h, inverse), rng = self.rule.at(values), np.random.default_rng(0)
        (few, many), room = sorted(sides, key=len), math.ceil(max(variables.count, _TERMS) / len(h))
        self.is_mixed, width = len(few) * len(many) > room, min(len(few), math.isqrt(room))
        few, many = (
            S if len(S) <= most else rng.choice([-1, 1], (len(h), most, len(S))) @ S / most**0.5
            for S, most in ((few, width), (many, room // width))
        )
        # The axes are the weight, the frequency and the signal.
        x, y = (
            applied(variables.rows, applied(V, (inverse[:, None] * S).transpose(2, 0, 1)))
            for S in (few, many)
        )
        slopes = x[..., None] * (y * self.rule.slope[:, None])[:, :, None]
        self.slopes = slopes.reshape(len(x), -1).view(float)
        self.samples = ((few * h[:, None]) @ many.mT).ravel().view(float)


class Secants:
    """A positive definite stand-in for the Hessian of J, whose poles in λ are at the `ends`.

    J is the squared norm of the transfer function T, so its Hessian is 2⟨T′, T′⟩ + 2⟨T, T″⟩. The
    second term mostly stands for both. It does not where few signals enter or leave: the weights
    can then cancel much of T, and J has a narrow valley that bends. The first term, which makes
    its walls, is then formed at each step, and only the second is learnt.
    """

    #: The steps since the last renewal, their sum, and the clearances then.
    _age: int
    _moved: Array
    _clearances: Array

    def __init__(self, variables: Variables, ends: Sequence[float], modes: Expansion) -> None:
        self._variables, self._ends, self._count = variables, ends, 0
        self._pairs: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY)
        self._T: _Linearized | None = None
        self._renew(modes)

    def add_to(self, H: Array) -> None:
        """Add it to H's lower triangle. The BFGS formula stays definite by Powell's damping."""
        gained, lost = np.zeros((2, len(self._pairs), len(H)))
        steps = np.reshape([step for step, _ in self._pairs], gained.shape)
        images = self._scale * (steps @ self._model)
        for k, (step, change) in enumerate(self._pairs):
            image = images[k] + gained @ step @ gained - lost @ step @ lost
            if (expected := step @ image) > 0:
                if (found := step @ change) < 0.2 * expected:
                    share = 0.8 * expected / (expected - found)
                    change = share * change + (1 - share) * image
                if (found := step @ change) > 0:  # which only rounding can undo
                    gained[k], lost[k] = change / found**0.5, image / expected**0.5
        H += self._scale * self._model
        for size, Z in [(1, gained.T), (-1, lost.T)] + ([(2, self._T.slopes)] if self._T else []):
            if Z.size:
                blas.dsyrk(size, Z.T, 1, H.T, trans=1, overwrite_c=True)

    def soften(self) -> None:
        """Assume far less curvature."""
        self._scale /= 1000
        self._pairs.clear()

    def judge(self, length: float, gain: float, share: float) -> None:
        """Take in the share of a step that was taken, its gain over that expected, and over J."""
        if self._T is None:
            return
        if length <= 0.55:
            self._scale *= _RESCALE
        elif length == 1 and gain > 1.2:
            self._scale /= _RESCALE
        if share > _PLUNGE:
            self._pairs.clear()

    def learn(self, w: Array, step: Array, change: Array, modes: Expansion) -> None:
        """Take in a step from w that has led to these modes, and its change to the gradient."""
        self._count, self._age, self._moved = self._count + 1, self._age + 1, self._moved + step
        if old := self._T:
            # What is left is the change of T′, against the T that the step was to reach.
            self._T = new = _Linearized(self._variables, modes, old.rule)
            hoped = step @ old.slopes
            missed = new.samples - old.samples - hoped
            change = change - 2 * (old.slopes @ hoped + new.slopes @ missed)
        self._pairs.append((step, change))
        has_moved = np.linalg.norm(self._moved) > _MOVED * np.linalg.norm(w)
        has_moved |= abs(self._clear(modes) - self._clearances).max() > math.log(_NEARED)
        if self._age >= (_SOONEST if has_moved else _LATEST):
            self._renew(modes)

    def _clear(self, modes: Expansion) -> Array:
        """Return the logarithm of each end's distance from the eigenvalues."""
        return np.log(abs(modes.values[:, None] - self._ends).min(axis=0))

    def _renew(self, modes: Expansion) -> None:
        self._age, self._moved = 0, np.zeros(self._variables.count)
        self._clearances, self._model = self._clear(modes), self._bending(modes)
        T = _Linearized(self._variables, modes) if self._count >= _HARD else None
        if T and T.is_mixed:  # too rough to tell one step from the next
            self._model += 2 * (T.slopes @ T.slopes.T)
            T = None
        if not (T and self._T):  # a change that is learnt with T is only a part of the whole
            kept = [] if T or self._T else list(self._pairs)[-_KEPT:]
            self._scale, self._pairs = 1.0, deque(kept, _MEMORY)
        self._T = T

    def _bending(self, modes: Expansion) -> Array:
        """Return the Hessian that J would have if its slope came from poles at the ends."""
        H = np.zeros((self._variables.count,) * 2)
        sizes, U = np.linalg.eigh(modes.slope + modes.slope.T)
        U = modes.V @ U * abs(sizes) ** 0.5
        V = modes.V * (1 / abs(modes.values[:, None] - self._ends)).sum(axis=1) ** 0.5
        self._variables.add_product(H, U @ U.T, V @ V.T)
        return np.tril(H) + np.tril(H, -1).T
