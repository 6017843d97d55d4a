"""A user's own method: from its loop, its two-port or its recurrence."""

from typing import Any

import control as ct
import numpy as np
from numpy.typing import ArrayLike

from optlti.algorithms import compose, recurrences
from optlti.algorithms.algorithm import Algorithm, check_order
from optlti.algorithms.integrator import cancel_integrators, with_exact_integrator
from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.numerics import exact
from optlti.numerics.exact import Exact, Polynomial
from optlti.problems.base import Problem
from optlti.problems.entries import MatrixLike
from optlti.systems import copies, plain, transfer
from optlti.systems.closing import close
from optlti.systems.system import System


def loop_matrix(G: plain.LTI, continuous: bool) -> Array:
    """Return the exact [[A, B], [C, D]] of a SISO loop."""
    G = plain.as_lti(G)
    check_order(G.nstates or 0)
    matrix = plain.siso_matrix("The loop", G, not continuous)
    if isinstance(G, ct.TransferFunction):
        matrix = exact.companion(*cancel_integrators(*transfer.polynomials(G), continuous))
    elif (factors := plain.factors_of(G)) and not continuous:
        matrix = factors.without_cancelled_integrators().matrix()
    check_order(len(matrix) - 1)
    return matrix


def _checked(algorithm: Algorithm) -> Algorithm:
    if algorithm.matrix[-2, -2] != 0:
        raise ValueError(
            "There is feedthrough from gradient to query, so the query would depend on its own "
            "gradient. Make that path strictly proper, for example with a factor 1/z."
        )
    return with_exact_integrator(algorithm)


def _name(given: str | None, model: Any, default: str) -> str:
    own = getattr(model, "name", "sys[")
    return given or (default if own.startswith("sys[") else own)


@documented
def from_loop(
    G: plain.LTI,
    problem: Problem | MatrixLike,
    *,
    noise: str = "gradient",
    output: str = "iterate",
    name: str | None = None,
) -> System:
    """Return the method x = −G(z)·(∇f(x) + w): the loop G in negative feedback with each λ.

    Parameters
    ----------
    G : LTI system
        SISO, discrete, strictly proper and with a pole at 1; gradient descent is α/(z − 1). A
        pole that rounding moved off 1 is put back. A StateSpace keeps its coordinates, and a
        transfer function takes those of its companion form, or of a cascade of sections if it is
        given by zeros and poles.
    {problem}
    noise : {"gradient"}
        A loop has no other place for noise; `from_plant` does.
    {output} {name}

    Returns
    -------
    System
        Its iterate is the query point.

    See Also
    --------
    System.loop : The G of any method.
    margins : How far the loop is from instability.

    Examples
    --------
    >>> G = ct.tf([0.25, 0], [1, -1.25, 0.25], True)
    >>> ol.rate(ol.from_loop(G, ol.interval(1, 9)))
    0.5
    """
    loop = loop_matrix(G, continuous=False)
    twice = [
        *range(len(loop)),
        -1,
    ]  # the gradient and the noise enter alike; the output is the query
    matrix = loop[np.ix_(twice, twice)]
    matrix[:, -2:] *= -1
    algorithm = _checked(Algorithm(matrix))
    return close(algorithm, problem, {}, noise, output, _name(name, G, "loop"), ("gradient",))


@documented
def from_plant(
    P: plain.LTI,
    problem: Problem | MatrixLike,
    *,
    noise: str = "plant",
    output: str = "iterate",
    name: str | None = None,
) -> System:
    """Return the method (query, iterate) = P(z)·(gradient, noise), with gradient = ∇f(query).

    Parameters
    ----------
    P : LTI system
        Discrete, with those two inputs and two outputs in that order, like ``sys.plant``. From
        gradient to query it is strictly proper and has a pole at 1.
    {problem}
    noise : {"plant", "gradient"}
        The second input of P, or noise added to the first.
    {output} {name}

    Returns
    -------
    System

    See Also
    --------
    from_loop : A method given by one SISO loop.

    Examples
    --------
    >>> P = ct.ss(1, [[-0.5, 1]], [[1], [1]], 0, True)
    >>> ol.rate(ol.from_plant(P, ol.interval(1, 3)))
    0.5
    """
    model = plain.as_lti(P)
    if model.shape != (2, 2):
        raise ValueError(
            f"The plant has {model.ninputs} inputs and {model.noutputs} outputs. Give it the "
            "inputs (gradient, noise) and the outputs (query, iterate), or use `from_loop`."
        )
    if model.isctime(strict=True):
        raise ValueError(
            "The plant is in continuous time, but an algorithm takes steps. Build it with "
            "dt=True, or discretize it with `control.c2d`."
        )
    if isinstance(model, ct.TransferFunction):
        matrix, n = copies.minimal(model)
        usual = None if transfer.loses_coefficients(model) else transfer.toolbox_form(model)
        model = usual if usual and usual.nstates == n else plain.exact_system(matrix, n, True)
    check_order(model.nstates or 0)
    matrix, _ = plain.real_matrix(
        "The plant", model, "It acts on real signals, so give a real one."
    )
    algorithm = _checked(Algorithm(exact.rationals(matrix)))
    name = _name(name, P, "plant")
    return close(algorithm, problem, {}, noise, output, name, ("plant", "gradient"))


@documented
def multistep(
    problem: Problem | MatrixLike,
    iterates: ArrayLike,
    gradients: ArrayLike,
    query: ArrayLike = (1,),
    readout: ArrayLike = (1,),
    *,
    noise: str = "iterate",
    output: str = "iterate",
    name: str | None = None,
) -> System:
    """Return x_{k+1} = Σ aⱼ x_{k−j} − Σ bⱼ ∇f(y_{k−j}) + w, with y_k = Σ cⱼ x_{k−j}.

    Parameters
    ----------
    {problem}
    iterates : array_like
        The weights a, newest first, which add up to 1.
    gradients : float or array_like
        The step size, or the weights b of the newest and earlier gradients. Each earlier one
        adds a state after the iterates: the part of the coming steps that is already decided.
    query : array_like, optional
        The weights c, which add up to 1; by default y is the newest iterate.
    readout : array_like, optional
        The weights of the iterate that is reported, Σ dⱼ x_{k−j}.
    {noise} {output} {name}

    Returns
    -------
    System

    Examples
    --------
    >>> ol.rate(ol.multistep(ol.interval(1, 9), [1.25, -0.25], 0.25))
    0.5
    """
    a, c = _affine("iterates", iterates), _affine("query", query)
    b, d = _weights("gradients", gradients), _weights("readout", readout)
    algorithm = recurrences.recurrence(a, Exact(1), c, d)
    memory = exact.companion(Polynomial(b[::-1]), Polynomial([0, 1]) ** (len(b) - 1)).T
    algorithm = compose.filtered(algorithm, memory, compose.GRADIENT)
    parameters = {"alpha": b[0]} if len(b) == 1 else {}
    return close(algorithm, problem, parameters, noise, output, name or "multistep")


def _weights(name: str, values: ArrayLike) -> list[Exact]:
    weights = np.atleast_1d(checks.real_array(name, values))
    if weights.ndim != 1 or not len(weights):
        raise ValueError(f"{name} has shape {weights.shape}; give a flat list, newest first.")
    check_order(len(weights))
    return list(exact.rationals(weights))


def _affine(name: str, values: ArrayLike) -> list[Exact]:
    """Return weights that add up to exactly 1, given ones that do so up to rounding."""
    weights = _weights(name, values)
    excess, digits = sum(weights) - 1, 6 if np.asarray(values).dtype == np.float32 else 10
    if abs(excess) * 10**digits > sum(map(abs, weights)):
        raise ValueError(
            f"The weights in {name} add up to {float(excess + 1):.12g}, so the method has no "
            "integrator and would not rest at the minimizer. Make them add up to 1."
        )
    weights[int(np.argmax([abs(weight) for weight in weights]))] -= excess
    return weights
