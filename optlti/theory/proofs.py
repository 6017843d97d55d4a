"""One Lyapunov function for a whole system, put together from those of its independent parts.

Each part's P has 1 as its smallest eigenvalue, so the constant of the whole is the largest.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse.csgraph import connected_components

from optlti.analysis.reduction import Route
from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.spectra.base import Spectrum
from optlti.spectra.matrices.unsymmetric import deviations
from optlti.spectra.modes import Modes
from optlti.spectra.search import Objective
from optlti.systems.blocks import Blocks
from optlti.systems.form import Form
from optlti.systems.plain import Model
from optlti.systems.stored import stored_block, whole_block
from optlti.systems.system import System
from optlti.theory.lyapunov import MAX_CONSTANT, Optimizer, low_order, too_close

#: The most coupled states whose weight is optimized.
MAX_STATES = 400

#: A mode whose C is within this factor of the largest so far is not optimized further.
_SLACK = 1.005


@dataclass(frozen=True, eq=False)
class OfParts:
    """The P of a plain system: a matrix for each set of coupled states."""

    parts: list[tuple[Array, Array]]

    def matrix(self) -> Array:
        """Return the dense P."""
        sets, parts = zip(*self.parts, strict=True)
        P = np.zeros((sum(map(len, sets)),) * 2, np.result_type(*{part.dtype for part in parts}))
        for states, part in self.parts:
            P[np.ix_(states, states)] = part
        return P


@dataclass(frozen=True, eq=False)
class OfModes:
    """The P of an optlti system, which is worked out for each mode on request."""

    system: System
    growth: float
    constant: float

    def matrix(self) -> Array:
        """Return the dense P, in the basis in which the system is realized."""
        problem, order = self.system.problem, self.system.form.order
        remedy = "Use `.mode(lam)`, which gives P for one eigenvalue."
        if not hasattr(problem, "n"):
            raise ValueError(f"An interval has no matrices. {remedy}")
        checks.fits("The Lyapunov matrix", (order * problem.spectrum.size) ** 2, remedy)
        if problem.basis == "modal":
            modes = problem.spectrum.modes()
            return block_diag(*np.repeat(self._blocks(modes), modes.weights.astype(int), axis=0))
        modes, V = problem.eigenbasis()
        V = deviations(V) if problem.basis == "deviations" else V
        entries = self._blocks(modes).transpose(1, 2, 0)
        return np.block([[((V * entry) @ V.conj().T).real for entry in row] for row in entries])

    def _blocks(self, modes: Modes) -> Array:
        forms = self.system.form.blocks(modes).state_schur.in_complex()
        if self.system.form.order <= 2:
            return low_order(forms, self.growth)[1]
        optimizer, lower = Optimizer(self.growth), modes.high < 0
        keys = modes.low + 1j * abs(modes.high)  # a conjugate mode takes the conjugate P
        _, first, owner = np.unique(keys, return_index=True, return_inverse=True)
        P = np.array([optimizer(forms[i : i + 1], self.constant)[1] for i in first])[owner]
        return np.where((lower != lower[first][owner])[:, None, None], P.conj(), P)


def best(system: Model, parts: Route, optimizer: Optimizer) -> tuple[float, OfParts | OfModes]:
    """Return a small C with ‖Aᵏ‖ ≤ C·exp(growth·k), and the Lyapunov function that proves it."""
    proof: OfParts | OfModes
    if not isinstance(system, System):
        constant, proof = _of_block(parts.sample(1)[0][0], optimizer)
    elif system.form.loop.is_affine and system.problem.is_normal:
        constant = _of_modes(system.form, system.problem.spectrum, optimizer)
        proof = OfModes(system, optimizer.growth, constant)
    else:
        constant, proof = _of_block(whole_block(system.realize()), optimizer)
    if not constant < MAX_CONSTANT:
        raise too_close()
    return constant, proof


def _of_block(block: Blocks, optimizer: Optimizer) -> tuple[float, OfParts]:
    count, owner = connected_components(block.A[0] != 0, directed=False)
    if (largest := np.bincount(owner).max()) > MAX_STATES:
        raise ValueError(
            f"The system has {largest} coupled states, past the limit of {MAX_STATES}. Only an "
            "optlti system on a normal matrix goes a mode at a time. Or use `hump`."
        )
    constant, parts = 1.0, []
    for index in progress(range(count), "blocks"):
        states = np.flatnonzero(owner == index)
        form = stored_block(
            block.matrices[0][np.ix_(states, states)], len(states), block.continuous
        ).state_schur.in_complex()
        if len(states) <= 2:
            (own,), (P,) = low_order(form, optimizer.growth)
        else:
            own, P = optimizer(form, constant)
        constant = max(constant, float(own))
        parts.append((states, P))
    return constant, OfParts(parts)


def _of_modes(form: Form, spectrum: Spectrum, optimizer: Optimizer) -> float:
    growth, bar = optimizer.growth, 1.0

    def closed_form(blocks: Blocks) -> Array:
        return low_order(blocks.schur, growth)[0]

    def records(blocks: Blocks) -> Array:
        """Optimize the ends first; a mode that is shown not to be the worst counts as zero."""
        nonlocal bar
        constants = np.where(blocks.poles.growth < growth, 0.0, np.inf)
        forms = blocks.state_schur.in_complex()
        for index in np.roll(np.flatnonzero(constants == 0), 1):
            own, _ = optimizer(forms[index : index + 1], bar)
            if own > bar:
                constants[index] = bar = min(own * _SLACK, own**2)
        return constants

    def kernel(modes: Modes) -> Array:
        constants = map(closed_form if form.order <= 2 else records, form.batches(modes))
        return np.column_stack([np.concatenate(list(constants))] * 2)

    if not spectrum.is_positive:  # no mode lies between two others, and a conjugate has the same C
        return max(1.0, float(kernel(spectrum.modes().upper_half).max()))
    objective = Objective(kernel)
    objective.budget = objective.budget if form.order <= 2 else 100
    return max(spectrum.maximum(objective).value, bar)
