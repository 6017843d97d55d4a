"""The hump: how far a stable system strays before it converges."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import control as ct
import numpy as np
from numpy.typing import ArrayLike

from optlti.analysis import sampling, starts
from optlti.analysis.reduction import Quantity, Route
from optlti.analysis.starts import Start
from optlti.analysis.timebase import in_common_time
from optlti.analysis.tracing import Trace, traced
from optlti.analysis.transient import by_initial_responses, curve_of, peaks
from optlti.analysis.worst_transient import WorstTransient
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.value import Value
from optlti.numerics.norms import contracts
from optlti.numerics.poles import EPS, TRUSTED, Poles
from optlti.numerics.powers import Powers
from optlti.numerics.transient import Transient
from optlti.plots.canvas import Canvas
from optlti.plots.curves import Curve, draw_in_time
from optlti.plots.style import Style
from optlti.plots.toolbox import Where
from optlti.spectra.modes import Modes
from optlti.spectra.search import Maximum
from optlti.systems.blocks import Blocks
from optlti.systems.plain import LTI, as_list, as_lti, display_name
from optlti.systems.rounded import MAX_EXACT_ORDER

#: A curve is the largest over all the modes while their matrices have up to this many entries.
_ENTRIES = 40_000


class Hump(Value):
    """The peak of a transient, as a float.

    Attributes
    ----------
    peak : Value
        The peak alone.
    step : int or float
        The first step, or time, at which the peak is reached; infinite if the system is unstable.
    eigenvalue : float or None
        The mode that has the peak.
    """

    step: float
    name: str
    dt: Any
    _parts: Route
    _mode: Modes | None
    _start: Start

    @property
    def peak(self) -> Value:
        """The peak alone."""
        return Value(self, self.kind, self.error, self.eigenvalue, self.engine)

    def __repr__(self) -> str:
        when = f"at step {self.step}" if self.dt else f"at t = {self.step:.7g}"
        where = "" if self.eigenvalue is None else f", λ = {self.eigenvalue:.7g}"
        return f"<hump {self.text()} {when}{where}>" if math.isfinite(self) else "<hump inf>"

    @documented
    def curve(self, T: ArrayLike | None = None) -> tuple[Array, Array]:
        """Return the norm whose peak this is, against time.

        It is the largest over the modes. On an interval, or past 40,000/order² distinct positive
        eigenvalues, those are a sample that has the peak, so elsewhere it can be a little low.

        Parameters
        ----------
        {T}

        Returns
        -------
        times, norms : ndarray
        """
        trace = self._trace(T)
        return trace.times, trace.values[0]

    def _trace(self, T: ArrayLike | None = None) -> Trace:
        if not self._parts.order:
            raise ValueError("A static gain has no states, and so no transient.")
        start = self._start
        if start.modes is None:
            most = max(100, _ENTRIES // self._parts.order**2)
            batches = start.quickest(self._parts).sample(most, self._mode)[0]
        else:
            batches = [self._parts.blocks(start.modes)]
        # The units that suit a very high peak would lose the way up to it from 1.
        curves = [
            curve_of(x if x.is_lost and self > 1e10 else start.suited(x), start) for x in batches
        ]
        lead = np.array(start.lead)
        poles = Poles.join([curve.poles for curve in curves])

        def afresh(times: Array) -> Array:
            table = np.vstack([curve.at(np.maximum(times - len(lead), 0)) for curve in curves])
            values = table.max(axis=0) if start.modes is None else np.hypot.reduce(table, axis=0)
            values[times < len(lead)] = lead[times[times < len(lead)].astype(int)]
            # A Schur basis in very unlike units times its inverse is not quite ‖A⁰‖ = 1.
            return np.where(start.is_whole_state & (times == 0), 1.0, values)

        order = max(curve.poles.values.shape[-1] for curve in curves) + len(lead)
        cost = sum(curve.cost for curve in curves)
        is_costly = cost > sampling.VERY_COSTLY and math.isfinite(self)
        norms = sampling.remembered(afresh, cost, {self.step: float(self)} if is_costly else {})

        def last_seen(times: Array) -> int:
            """A grid may step over a narrow peak, and all that is near its height."""
            is_seen = times <= self.step
            is_seen[~is_seen] = norms(times[~is_seen]) >= 1e-3 * self
            return int(np.flatnonzero(is_seen)[-1])

        if T is not None:
            times = sampling.chosen_times(T, poles)
        else:
            times = sampling.default_times(poles, order, last_seen, cost)
            if is_costly:  # the first times cost most, and a plot hardly shows them
                times = times[(times == 0) | (times >= min(self.step / 16, times[-1] / 2048))]
        trace = Trace(times, norms(times)[None])
        if T is None or not np.ndim(T):
            peak = [float(self.step)] if T is None and math.isfinite(self.step) else []
            trace = traced(lambda t: norms(t)[None], trace, poles, order, cost, also=peak)
        return trace

    @documented
    def plot(
        self, *, ax: Where = None, label: str | None = None, **style: Unpack[Style]
    ) -> ct.ControlPlot:
        """Draw the transient, with its peak marked and given in the legend.

        Parameters
        ----------
        {ax} {one_label} {style}

        Returns
        -------
        control.ControlPlot
            ``lines[0, 0]`` lists the curve's artists.

        See Also
        --------
        hump_plot : Draws several systems.

        Examples
        --------
        >>> plot = ol.hump([[0.5, 10], [0, 0.5]], dt=True).plot(label="a Jordan block")
        """
        return hump_plot([self], ax=ax, label=label, **style)


@documented
def hump(
    system: LTI | ArrayLike,
    *,
    start: str | ArrayLike | None = None,
    dt: float | None = None,
    engine: str = "auto",
) -> Hump:
    """Return max ‖Aᵏ‖₂ over k ≥ 0, or max ‖e^{tA}‖₂; a bound proves that the peak has passed.

    Parameters
    ----------
    {system_or_matrix}
    start : {"rest", "any"} or array_like, optional
        Follow the iterate in place of the whole state. "rest" is the worst ‖x_k‖/‖x₀‖ from
        x₀ = x₁, and "any" the worst ‖x_k‖/‖(x₀, x₁)‖. ``(x0, x1)`` is that one trajectory, and
        ``x0`` alone the one from rest. A plain system follows its output, from "any" unit state
        or from a given one.
    {dt} {engine}

    Returns
    -------
    Hump
        A float with `.peak`, `.step`, `.eigenvalue`, `.engine`, `.curve()` and `.plot()`.

    See Also
    --------
    hump_plot : Draws the transient.
    envelope : A bound C·rᵏ on all of it.

    References
    ----------
    {polyak}

    Examples
    --------
    >>> ol.hump(ol.nesterov(ol.torus(16, dim=2)))
    <hump 4.344836 at step 6, λ = 0.1522409>
    >>> round(ol.hump([[-0.97, 25], [0, -0.3]], dt=0).peak, 5)
    15.25192
    """
    model, parts, sides = starts.routed(as_lti(system, dt), start, engine)
    if not parts.stable:
        worst = Maximum(math.inf, math.inf)
    elif sides.modes is not None:
        worst = _of_trajectory(parts.blocks(sides.modes), sides)
    else:
        left, right = sides.sides(parts.order)
        objective = partial(WorstTransient, system=model, left=left, right=right)
        quantity = Quantity(
            partial(_by_search, sides),
            partial(_by_toolbox, sides),
            objective=objective,
            blur=partial(_blur, sides),
        )
        key = "hump", sides.symbol, b"" if start is None else right.tobytes()
        worst = parts.remembered(key, lambda: sides.quickest(parts).maximum(quantity))
    if sides.lead and parts.stable:
        norms = [*sides.lead, worst.value]
        steps = [*range(len(sides.lead)), worst.detail + len(sides.lead)]
        worst = replace(worst, value=float(max(norms)), detail=float(steps[np.argmax(norms)]))
    if start is None and 0 < worst.value < 1 + 1e-13:  # ‖A⁰‖, but for rounding
        worst = replace(worst, value=1.0, detail=0.0)
    result = Hump(worst.value, worst.kind, worst.error, worst.eigenvalue, worst.engine)
    whole_steps = model.dt and math.isfinite(worst.detail)
    result.step = int(worst.detail) if whole_steps else worst.detail
    result.name, result.dt, result._start = display_name(model), model.dt, sides
    result._parts, result._mode = parts, worst.mode
    return result


def _by_search(start: Start, blocks: Blocks) -> Array:
    if start.is_whole_state and contracts(blocks.A, blocks.continuous).all():
        return np.tile([1.0, 0.0], (len(blocks), 1))
    return peaks(start.suited(blocks), start)


def _by_toolbox(start: Start, blocks: Blocks) -> Iterator[tuple[int, Array]]:
    sides = start.sides(blocks.order)
    for index, norms in by_initial_responses(start.suited(blocks), *sides, None):
        yield index, np.array([norms.max(), np.argmax(norms >= norms.max() * (1 - 1e-15))])


def _blur(start: Start, blocks: Blocks, peak: float) -> float:
    """Nothing bounds the rounding in other units, so they call for a second opinion.

    So does a peak that is what little the sides leave of the state's.
    """
    if start.suited(blocks) is not blocks:
        return 4 * TRUSTED * peak
    if start.is_whole_state or blocks.order > MAX_EXACT_ORDER:
        return 0.0
    form, (left, right) = blocks.state_schur, start.sides(blocks.order)
    terms = (abs(left) @ abs(form.basis)).max() * (abs(form.inverse) @ abs(right)).max()
    return 8 * EPS * blocks.excess * float(terms)


def _of_trajectory(blocks: Blocks, start: Start) -> Maximum:
    powers = Powers(blocks.state_schur, start.left, start.right)
    (peak,), (step,) = Transient(powers, together=True).peak()
    return Maximum(float(peak), float(step))


@documented
def hump_plot(
    systems: LTI | Hump | Iterable[LTI | Hump],
    *,
    start: str | ArrayLike | None = None,
    ax: Where = None,
    label: str | Sequence[str] | None = None,
    **style: Unpack[Style],
) -> ct.ControlPlot:
    """Draw ‖Aᵏ‖₂ against k for each system, with its peak marked and given in the legend.

    Parameters
    ----------
    systems : LTI system, Hump, or a list of them
        Any mix of optlti, python-control and `scipy.signal` systems, and results of `hump`.
    start : {"rest", "any"} or array_like, optional
        Follow the iterate in place of the whole state: the worst ‖x_k‖/‖x₀‖ from x₀ = x₁, the worst
        ‖x_k‖/‖(x₀, x₁)‖, or the one trajectory from ``(x0, x1)``.
    {ax} {label} {style}

    Returns
    -------
    control.ControlPlot
        ``lines[i, 0]`` lists the artists of system i.

    See Also
    --------
    hump : The peak.
    envelope : A bound on the whole curve.

    Examples
    --------
    >>> net = ol.torus(16, dim=2)
    >>> plot = ol.hump_plot([ol.heavy_ball(net), ol.nesterov(net)], label=["HB", "NA"])
    >>> plot.legend.get_texts()[1].get_text()
    'NA: peak 4.345'
    """
    humps = [one if isinstance(one, Hump) else hump(one, start=start) for one in as_list(systems)]
    canvas, curves = Canvas(ax, label, [one.name for one in humps], style), []
    for one, name in zip(humps, canvas.labels, strict=True):
        text = f"{name}: peak {one.text('.4g')}" if math.isfinite(one) else f"{name}: unstable"
        trace, mark = one._trace(), (one.step, float(one))
        curves.append(
            Curve(trace.times, trace.values[0], text, bool(one.dt), mark, spans=trace.spans)
        )
    curves, xlabel = in_common_time(curves, [one.dt for one in humps], canvas.units)
    ylabel = ", ".join(dict.fromkeys(one._start.symbol for one in humps))
    return draw_in_time(curves, canvas, xlabel, ylabel)
