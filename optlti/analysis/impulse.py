"""The response to a unit pulse of noise."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Unpack, overload

import control as ct
import numpy as np
from numpy.typing import ArrayLike

from optlti.analysis.reduction import engine_of
from optlti.analysis.responses import Evaluation, Responses
from optlti.analysis.route import route
from optlti.analysis.timebase import in_common_time
from optlti.analysis.tracing import Trace, cost_of
from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.value import Value
from optlti.numerics.poles import Poles
from optlti.plots.canvas import Canvas
from optlti.plots.curves import Curve, draw_in_time
from optlti.plots.style import Style
from optlti.plots.toolbox import Where
from optlti.systems.indexed import with_modes
from optlti.systems.plain import LTI, Model, OneModel, as_list, display_name


class Response(ct.TimeResponseData):
    """Curves in time, as `control.TimeResponseData`; a discrete `time` counts steps.

    Attributes
    ----------
    time, outputs : ndarray
        The steps or times, and the curve at them; a row for each curve, if there are several.
    energy : Value
        The variance J of the whole system, exactly, however the curve is sampled. If a float
        cannot hold it, it is the largest or the smallest float, marked as a bound.
    kind : {"exact", "estimate"}
        What the curve is.
    error : ndarray or None
        If the curve is an estimate, its error at each time.
    engine : {"control", "modal"}
        The one that gave the curve.
    """

    def __init__(
        self, system: Any, times: Array, rows: Array, names: list[str], quantity: str,
        energy: Value, error: Array | None = None, level: float | None = None,
        engine: str = "modal", drawn: Trace | None = None,
    ) -> None:  # fmt: skip
        one = len(rows) == 1
        super().__init__(times, rows, issiso=one, squeeze=one, sysname=display_name(system))
        self.dt, self.quantity, self.energy = system.dt, quantity, energy
        self.output_labels = names
        self.error, self.engine, self._level, self._drawn = error, engine, level, drawn

    @property
    def kind(self) -> str:
        """Whether the curve is "exact" or an "estimate"."""
        return "exact" if self.error is None else "estimate"

    def __repr__(self) -> str:
        return (
            f"<{self.kind} response of {self.sysname} at {len(self.t)} times up to "
            f"{self.t[-1]:.6g}, energy {self.energy.text()}>"
        )

    @documented
    def plot(
        self, *, ax: Where = None, label: str | None = None, **style: Unpack[Style]
    ) -> ct.ControlPlot:
        """Draw the curves against time.

        Parameters
        ----------
        {ax} {one_label} {style}

        Returns
        -------
        control.ControlPlot
            ``lines[i, 0]`` lists the artists of curve i.

        See Also
        --------
        impulse_plot : Computes and draws several systems.

        Examples
        --------
        >>> plot = ol.impulse_response(ol.heavy_ball(ol.torus(16))).plot(color="black")
        """
        return ResponseList([self]).plot(ax=ax, label=label, **style)


class ResponseList(list[Response]):
    """A list with the `Response` of each of several systems, which draws them together."""

    @documented
    def plot(
        self, *, ax: Where = None, label: str | Sequence[str] | None = None, **style: Unpack[Style]
    ) -> ct.ControlPlot:
        """Draw all the curves on one pair of axes.

        Parameters
        ----------
        {ax} {label} {style}

        Returns
        -------
        control.ControlPlot
            ``lines[i, 0]`` lists the artists of curve i.

        See Also
        --------
        impulse_plot : Computes and draws impulse responses.

        Examples
        --------
        >>> net = ol.torus(16, dim=2)
        >>> responses = ol.variance_response([ol.heavy_ball(net), ol.nesterov(net)])
        >>> plot = responses.plot(color=["black", "grey"])
        """
        sizes = [len(one.output_labels) for one in self]
        canvas = Canvas(ax, label, [one.sysname for one in self], style, sizes=sizes)
        lines, dts = [], []
        for one, name in zip(self, canvas.labels, strict=True):
            rows = one.y if one.error is None else np.vstack([one.y, one.error])
            drawn = one._drawn or Trace(one.t, rows)
            # python-control's pulse has area 1, and so the height 1/dt.
            by_area = (
                canvas.units.toolbox and one.quantity != "variance" and one.dt not in (0, 1, None)
            )
            values = drawn.values / one.dt if by_area else drawn.values
            error = None if one.error is None else values[-1]
            for row, signal in zip(values, one.output_labels, strict=False):
                text = name if signal in ("norm", "variance") else f"{name}, {signal}"
                text += " (pulse of area 1)" * by_area + " (estimate)" * (error is not None)
                line = Curve(drawn.times, row, text, bool(one.dt), spans=drawn.spans)
                lines.append(replace(line, level=one._level, error=error))
                dts.append(one.dt)
        lines, xlabel = in_common_time(lines, dts, canvas.units)
        ylabel = ", ".join(dict.fromkeys(one.quantity for one in self))
        return draw_in_time(lines, canvas, xlabel, ylabel)


def response_of(
    system: Model, whole: Responses, evaluate: Evaluation, T: ArrayLike | None, names: list[str],
    quantity: str, level: float | None = None, poles: Poles | None = None, are_parts: bool = False,
) -> Response:  # fmt: skip
    """Return the curves that `evaluate` gives, at the times that `T` and the poles call for."""
    data, drawn, estimate, engine = whole.sampled(evaluate, T, poles, are_parts)
    rows, error, energy = (
        data.values[: len(names)],
        data.values[-1] if estimate else None,
        whole.energy,
    )
    if energy + energy.error < sys.float_info.min and rows.any() and names == ["norm"]:
        energy = Value(sys.float_info.min, "upper bound", engine=energy.engine)
    return Response(system, data.times, rows, names, quantity, energy, error, level, engine, drawn)


@overload
def impulse_response(
    systems: OneModel,
    T: ArrayLike | None = ...,
    *,
    modes: ArrayLike | None = ...,
    channels: ArrayLike | None = ...,
    engine: str = ...,
) -> Response: ...
@overload
def impulse_response(
    systems: Iterable[LTI],
    T: ArrayLike | None = ...,
    *,
    modes: ArrayLike | None = ...,
    channels: ArrayLike | None = ...,
    engine: str = ...,
) -> ResponseList: ...
@documented
def impulse_response(
    systems: LTI | Iterable[LTI],
    T: ArrayLike | None = None,
    *,
    modes: ArrayLike | None = None,
    channels: ArrayLike | None = None,
    engine: str = "auto",
) -> Response | ResponseList:
    """Return ‖h_k‖_F, where h₀ = D and h_k = CAᵏ⁻¹B is the response to a unit pulse.

    The pulse has height 1 whatever the system's dt, so Σ‖h_k‖² = J. A continuous system gives
    ‖Ce^{tA}B‖_F, without the impulse that D passes straight through.

    Parameters
    ----------
    {systems}
    T : number or array_like, optional
        The last step or time, or the ones to evaluate. By default the curve holds all but 1e-10
        of the energy. A horizon past 4,096 steps is sampled as finely as what still rings needs.
        Where that takes too many points, they are its local extremes, and are drawn as a band.
    modes : array_like, optional
        Values of λ: give the signed response of each such mode in place of the norm.
    channels : list of (output, input), optional
        Give the signed response of each such entry of h_k, by the index of a coordinate or node.
    {engine}

    Returns
    -------
    Response or ResponseList
        One for one system, and a list for a list. Each is a `control.TimeResponseData` with
        `.energy` and `.plot()`.

    See Also
    --------
    impulse_plot : Draws it.
    variance_response : The running sum of its squares.

    Examples
    --------
    >>> response = ol.impulse_response(ct.tf(1, [1, -0.5], 0.1))
    >>> np.array(response.outputs[:4]), round(response.energy, 9)
    (array([0.  , 1.  , 0.5 , 0.25]), 1.333333333)
    """
    if modes is not None and channels is not None:
        raise ValueError("Give `modes` or `channels`, not both.")
    results = ResponseList(
        _one(with_modes(s), T, modes, channels, engine) for s in as_list(systems)
    )
    return results[0] if hasattr(systems, "dt") else results


def _one(system: Model, T: Any, modes: Any, channels: Any, engine: str) -> Response:
    whole, signed = Responses(system, engine), "impulse response $h$"
    if modes is not None:
        values = checks.real_array("modes", modes).ravel()
        if not len(values) or values.min() <= 0:
            raise ValueError("modes must be one or more positive values of λ.")
        chosen = route(system, engine, "transfer").at(values)
        poles = Poles.join([blocks.poles for blocks in chosen.sample(len(values))[0]])

        (_, inputs, outputs) = system.algorithm.widths
        each = [
            f", output {i} from input {j}" * (inputs * outputs > 1)
            for i, j in np.ndindex(outputs, inputs)
        ]

        def flat(h: Array) -> Array:
            return h.reshape(*h.shape[:2], -1).mT

        def of_modes(times: Array, toolbox: bool) -> tuple[Array, None, str]:
            checks.fits("The responses", len(values) * len(times), "Ask for fewer modes or times.")
            rows, by_toolbox = chosen.each(whole.curves(flat, times, toolbox))
            return rows.reshape(-1, len(times)), None, engine_of(by_toolbox)

        whole.floor = 0.0
        names, whole.cost = (
            [f"λ = {lam:.6g}{channel}" for lam in values for channel in each],
            cost_of(len(values), 1, chosen.order),
        )
        return response_of(system, whole, of_modes, T, names, signed, poles=poles)
    if channels is not None:
        pairs, parts = _pairs(system, channels), route(system, engine, "transfer", whole=True)

        def of_channels(times: Array, toolbox: bool) -> tuple[Array, None, str]:
            rows, blur, used = parts.entries(lambda at: whole.entries(at, times, toolbox), pairs)
            whole.floor = max(whole.floor, blur)
            return rows, None, used

        names = [f"output {i} from input {j}" for i, j in pairs]
        return response_of(system, whole, of_channels, T, names, signed, are_parts=True)
    return response_of(system, whole, whole.norms, T, ["norm"], r"impulse response $\|h\|_F$")


def _pairs(system: Model, channels: Any) -> Array:
    pairs = np.atleast_2d(checks.real_array("channels", channels))
    shape = system.noutputs, system.ninputs
    if pairs.shape[1:] != (2,) or (pairs % 1).any() or (pairs < 0).any() or (pairs >= shape).any():
        raise ValueError(f"channels must be (output, input) pairs of indices below {shape}.")
    return pairs.astype(int)


@documented
def impulse_plot(
    systems: LTI | Iterable[LTI],
    T: ArrayLike | None = None,
    *,
    modes: ArrayLike | None = None,
    channels: ArrayLike | None = None,
    ax: Where = None,
    label: str | Sequence[str] | None = None,
    **style: Unpack[Style],
) -> ct.ControlPlot:
    """Draw the response ‖h_k‖_F of each system to a unit pulse of noise.

    On python-control's axes the pulse of a sampled system has area 1, as it has there.

    Parameters
    ----------
    {systems} {T}
    modes : array_like, optional
        Values of λ: draw the signed response of each such mode in place of the norm.
    channels : list of (output, input), optional
        Draw the signed response of each such entry of h_k, by the index of a coordinate or node.
    {ax} {label} {style}

    Returns
    -------
    control.ControlPlot
        ``lines[i, 0]`` lists the artists of curve i. A list of colours may have one for each curve.

    See Also
    --------
    impulse_response : The curves.
    hump_plot : The response to the worst initial state.

    Examples
    --------
    >>> plot = ol.impulse_plot([ol.heavy_ball(ol.torus(16)), ct.tf(1, [1, 0.4, 1])])
    """
    found = impulse_response(as_list(systems), T, modes=modes, channels=channels)
    return found.plot(ax=ax, label=label, **style)
