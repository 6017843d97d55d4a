"""The dense matrices of a closed loop, for python-control and for figures that need them."""

from typing import NamedTuple

import control as ct
import numpy as np

from optlti.core import checks
from optlti.core.checks import Array, Entries
from optlti.numerics.exact import rational
from optlti.problems.base import Problem
from optlti.problems.unsymmetric import rotations
from optlti.spectra.matrices.unsymmetric import deflated, deviations
from optlti.systems.form import Form
from optlti.systems.wiring import Wiring


class Frame(NamedTuple):
    """Coordinates u = into·x for the state, with x = out·u; None stands for the identity.

    `closed` is the loop round the problem's matrix in them, as from `ClosedLoop.round_each`.
    """

    closed: Array
    into: Entries | None = None
    out: Entries | None = None


def realize(form: Form, wiring: Wiring, basis: str | None, dt: float, name: str) -> ct.StateSpace:
    """Return the closed loop as a plain StateSpace; with no `basis`, from nodes to nodes."""
    problem, order, loop = wiring.problem, form.order, form.loop
    rows, columns = wiring.output.count * loop.outputs, wiring.noise.count * loop.inputs
    checks.fits(
        f"The matrices of this system of {order * problem.spectrum.size:,} states",
        (order * problem.n + max(rows, problem.n)) * (order * problem.n + max(columns, problem.n)),
        "optlti's own `variance`, `hinf_norm`, `poles`, `impulse_response` and `hump` need no "
        "matrices, and `sys.mode(lam)` gives one mode to python-control.",
    )
    if basis != "modal":
        coordinates = frame(form, problem, basis or problem.basis)
    elif not wiring.is_plain:
        raise ValueError(
            'realize("modal") has a signal for each mode, which would drop this system\'s own '
            "noise and output. Use `realize()`."
        )
    else:
        if not problem.is_normal:
            problem.eigenbasis()  # which refuses a defective matrix
        coordinates = Frame(_by_modes(form, problem))
    S = wired(coordinates, order, None if basis == "modal" else wiring)
    size = coordinates.closed.shape[1]
    k, states = order * size, [f"x{j}[{i}]" for j in range(order) for i in range(size)]
    by_mode = np.arange(k).reshape(order, size).T.ravel()
    kept = by_mode if (basis or problem.basis) == "modal" else slice(k)
    A, B, C, D = S[kept][:, kept], S[kept, k:], S[k:, kept], S[k:, k:]
    suffix = "_mode" if basis == "modal" else ""
    outputs, inputs = (
        [f"{x}{suffix}[{i}]" for i in range(n)] for x, n in zip("zw", D.shape, strict=True)
    )
    names = {"inputs": inputs, "outputs": outputs, "states": np.array(states)[kept].tolist()}
    return ct.StateSpace(A, B, C, D, dt, remove_useless_states=False, name=name, **names)


def frame(form: Form, problem: Problem, basis: str) -> Frame:
    """Return the loop in the "modal" or the "original" coordinates, or on the "deviations"."""
    if basis == "modal":
        V = problem.eigenbasis()[1]
        return Frame(_by_modes(form, problem), V.T, V)
    n, order = problem.n, form.order
    if basis == "deviations":
        into = deviations(np.eye(n))
        return Frame(form.loop.round_each(deflated(problem.matrix())[None])[0], into, into.T)
    S = form.loop.round_each(problem.matrix()[None])[0]
    if problem.is_network:  # the average gets a fast pole that nothing drives
        S -= S.mean(axis=1, keepdims=True)
        fast = abs(form.blocks(form.modes_at(np.array([problem.L]))).A).sum(axis=-1).max()
        S[range(order), :, range(order)] -= form.continuous * fast / n
    if form.weight.power:
        S[order] = np.tensordot(problem.hessian_root(), S[order], 1)
    return Frame(S)


def _by_modes(form: Form, problem: Problem) -> Array:
    modes = problem.spectrum.modes()
    counts, values = modes.weights.astype(int), modes.values
    if np.iscomplexobj(values):
        return form.loop.round_each(rotations(np.repeat(values, counts)).toarray()[None])[0]
    positive = problem.spectrum.is_positive
    points = map(modes.exact, range(len(modes))) if positive else map(rational, values)
    each = np.repeat(np.array(list(map(form.exact_matrix, points))).astype(float), counts, axis=0)
    S, size = np.zeros((each.shape[1], len(each), each.shape[2], len(each))), len(each)
    S[:, range(size), :, range(size)] = each
    return S


def wired(coordinates: Frame, order: int, wiring: Wiring | None) -> Array:
    """Return [[A, B], [C, D]], with the states a coordinate at a time and the signals by node."""
    closed, into, out = coordinates
    B, C = into, out
    if wiring is not None and not (wiring.noise.is_identity and wiring.problem.is_normal):
        B = _product(into, wiring.B())
    if wiring is not None and not wiring.output.is_identity:
        C = _product(wiring.output.matrix().T, out)
    columns = _joined(closed, order, B)
    return _joined(np.moveaxis(columns, -1, 0), order, None if C is None else C.T).T


def _joined(closed: Array, order: int, side: Entries | None) -> Array:
    """Make one axis of the last two: the states, and then the signals as `side` maps them."""
    *height, _, nodes = closed.shape
    signals = closed[..., order:, :]
    if side is not None:
        signals = (signals.reshape(-1, nodes) @ side).reshape(*height, -1, side.shape[1])
    parts = closed[..., :order, :], signals.swapaxes(-1, -2)
    return np.concatenate([part.reshape(*height, -1) for part in parts], axis=-1)


def _product(first: Entries | None, second: Entries | None) -> Entries | None:
    return second if first is None else first if second is None else first @ second
