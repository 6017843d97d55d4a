"""Identical agents that are coupled through a problem's matrix."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache, reduce

import control as ct
import numpy as np
import scipy.signal
from numpy.typing import ArrayLike

from optlti.algorithms.agents import Realization, controlled
from optlti.algorithms.method import Method
from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.numerics import exact
from optlti.problems.base import Problem
from optlti.problems.entries import MatrixLike
from optlti.systems import copies, transfer
from optlti.systems.plain import LTI, Model, as_lti, real_matrix, scipy_dt
from optlti.systems.system import System


@documented
def multi_agent(
    agent: LTI,
    problem: Problem | MatrixLike,
    controller: LTI | ArrayLike = 1,
    *,
    noise: str = "input",
    name: str | None = None,
) -> System:
    """Return identical agents yᵢ = agent·uᵢ under uᵢ = −controller·Σⱼ Lᵢⱼ yⱼ + wᵢ, with output y.

    Parameters
    ----------
    agent : LTI system
        Continuous or discrete, SISO or MIMO, with or without an integrator.
    problem : Problem or array_like
        Gives L: a `network`, a `torus` or a `coupling`, for example. On a network without leaders
        every figure describes the disagreement, and leaves out the average.
    controller : number, array_like or LTI system
        A gain, a matrix of gains, or a system from the agent's outputs to its inputs. It may be
        improper, as a PD law is, where controller·agent is not.
    noise : {"input", "measurement"}
        With the second, u = −controller·(Ly + w).
    {name}

    Returns
    -------
    System
        The state of each agent is that of ``control.ss(agent)``, and then the controller's; a
        derivative term adds none. The signals of one agent come together, before the next one's.

    See Also
    --------
    stability_region_plot : The λ at which a mode is stable.
    string_gain : The gain from one agent of a chain to the next.

    Notes
    -----
    The system falls apart into one loop λ·controller·agent for each eigenvalue λ (Fax and Murray,
    "Information flow and cooperative control of vehicle formations"). A MIMO loop needs a problem
    whose eigenvalues can be listed.

    Examples
    --------
    >>> s = ct.tf("s")
    >>> formation = ol.multi_agent(1 / s**2, ol.torus(10), 1 + 2 * s)
    >>> round(ol.variance(formation), 6)
    3.815625
    """
    measured = checks.option("noise", noise, ("input", "measurement")) == "measurement"
    model = _model(agent)
    if not isinstance(model, Model):
        raise TypeError(
            f"agent must be an LTI system, such as 1 / s**2, not this {type(agent).__name__}. The "
            "problem comes second."
        )
    own, law = _realized("The agent", model), _model(controller)
    proper, derivatives = _controller(law, model.ninputs, model.noutputs)
    moving = [own[1], proper[1] or derivatives]
    dt = _time_base([x for x, moves in zip((model, law), moving, strict=True) if moves])
    if not own[1] + proper[1]:
        raise ValueError("The agent and the controller have no states; give one of them a pole.")
    algorithm = controlled(own, proper, derivatives, not dt, measured)
    method = Method(
        algorithm, {}, noise, "y", dt=dt, has_own_measurement_noise=measured and bool(derivatives)
    )
    return System(method, problem, name or "agents")


def _model(system: LTI | ArrayLike) -> Model | ArrayLike:
    """Return a model as python-control's, even an improper one of SciPy's, and a gain as it is."""
    if isinstance(system, scipy.signal.TransferFunction) or (
        isinstance(system, scipy.signal.ZerosPolesGain) and system.zeros.size > system.poles.size
    ):
        ratio = system.to_tf()
        if np.ndim(ratio.num) == 1 and len(ratio.num) > len(ratio.den):
            return ct.tf(checks.real_array("The numerator", ratio.num), ratio.den, scipy_dt(system))
    return as_lti(system) if isinstance(system, scipy.signal.lti | scipy.signal.dlti) else system


def _realized(what: str, model: Model) -> Realization:
    if isinstance(model := as_lti(model), ct.TransferFunction):
        return _of_ratio(_Ratio((model.shape, model.dt, transfer.all_coefficients(model)), model))
    matrix, order = real_matrix(what, model, "Give a real one.")
    return exact.rationals(matrix), order


@dataclass(frozen=True)
class _Ratio:
    """A transfer function that equals any other with the same key."""

    key: Hashable
    model: ct.TransferFunction = field(compare=False)


@lru_cache(maxsize=4)
def _of_ratio(ratio: _Ratio) -> Realization:
    """Realize an agent once for all the controllers that a search gives it."""
    matrix, n = copies.minimal(ratio.model)
    if n and (usual := transfer.toolbox_form(ratio.model)) and usual.nstates == n:
        rounded = np.hstack([usual.A, usual.B])
        if not np.allclose(matrix[:n].astype(float), rounded, 0, 1e-14 * abs(rounded).max()):
            matrix = _in_coordinates_of(exact.rationals(rounded), matrix, n)
    matrix.flags.writeable = False
    return matrix, n


def _in_coordinates_of(rounded: Array, matrix: Array, n: int) -> Array:
    """Return an exact realization in the coordinates of a rounded one of the same system.

    `control.ss` rounds, which would move an integrator, and blur a relative degree.
    """
    if (near := exact.change_between(matrix[:n], rounded)) is None:
        return matrix
    change, moved = exact.ExactMatrix(exact.rationals(near).tolist()), matrix.copy()
    moved[:n] = (change * exact.ExactMatrix(matrix[:n].tolist())).tolist()
    moved[:, :n] = (exact.ExactMatrix(moved[:, :n].tolist()) * change.inv()).tolist()
    return moved


def _controller(
    law: Model | ArrayLike, inputs: int, outputs: int
) -> tuple[Realization, list[Array]]:
    """Return the proper part, and the gains on s, s², …, for an agent with that many signals."""
    derivatives: list[Array] = []
    if isinstance(law, ct.TransferFunction):
        law, derivatives = _split(law)
    if isinstance(law, Model):
        matrix, order = _realized("The controller", law)
    else:
        gain = checks.real_array("controller", law)
        gain = gain.reshape(-1, 1) if gain.ndim == 1 and outputs == 1 else np.atleast_2d(gain)
        matrix, order = exact.rationals(gain), 0
    shape = tuple(size - order for size in matrix.shape)
    if shape == (1, 1) and inputs == outputs:  # it acts on each signal alike
        each = np.eye(inputs, dtype=object)
        return (np.kron(matrix, each), order * inputs), [np.kron(x, each) for x in derivatives]
    if shape != (inputs, outputs):
        raise ValueError(
            f"controller has shape {shape}, but the agent has {outputs} outputs and {inputs} "
            f"inputs. Give one of shape {(inputs, outputs)}, from its outputs to its inputs."
        )
    return (matrix, order), derivatives


def _split(law: ct.TransferFunction) -> tuple[ct.TransferFunction, list[Array]]:
    """Take the positive powers of s off a transfer function."""
    above, gains = [[x.astype(float) for x in row] for row in law.num], {}
    for i, j in np.ndindex(law.noutputs, law.ninputs):
        numerator, denominator = (
            exact.Polynomial(
                exact.rationals(checks.real_array("controller", x[i][j]))[::-1].tolist()
            )
            for x in (law.num, law.den)
        )
        whole = numerator // denominator
        if whole.degree() > 0:
            gains[i, j], rest = whole, numerator - (whole - whole[0]) * denominator
            above[i][j] = np.array([float(c) for c in rest.coeffs()[::-1]] or [0.0])
    degree = max((whole.degree() for whole in gains.values()), default=0)
    derivatives = [exact.zeros(law.noutputs, law.ninputs) for _ in range(degree)]
    for place, whole in gains.items():
        for power, gain in enumerate(derivatives, 1):
            gain[place] = whole[power]
    return ct.tf(above, law.den, law.dt) if gains else law, derivatives


def _time_base(models: list[Model]) -> float:
    try:
        dt = reduce(ct.common_timebase, [model.dt for model in models], None)
    except ValueError:
        raise ValueError(
            f"The agent has dt={models[0].dt} and the controller dt={models[1].dt}. Give them one "
            "time base, for example with `control.c2d`."
        ) from None
    return dt or 0
