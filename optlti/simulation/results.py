"""What a run leaves behind."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Unpack

import control as ct
import numpy as np

from optlti.analysis.by_batches import ByBatches
from optlti.analysis.covariance import variance_response
from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.value import Value
from optlti.plots.canvas import Canvas
from optlti.plots.curves import Curve
from optlti.plots.runs import draw_run
from optlti.plots.style import Style
from optlti.plots.toolbox import Where
from optlti.simulation import steady
from optlti.simulation.landscapes import Quadratic
from optlti.simulation.length import stability_model
from optlti.simulation.randomness import Gaussian, Minibatches
from optlti.simulation.schedules import Scheduled
from optlti.simulation.trials import Experiment, Tally
from optlti.systems.plain import display_name
from optlti.systems.system import System

#: On a function of unknown stability, a run has diverged once it ends this much farther out.
BLOW_UP = 1e12

_DISTANCE, _OBJECTIVE = r"$\|x_k - x^\star\|$", r"$f(x_k) - f^\star$"

_SQUARES = {
    "iterate": r"mean $\|z_k - x^\star\|^2$",
    "objective": r"mean $f(z_k) - f^\star$",
    "velocity": r"mean $\|x_{k+1} - x_k\|^2$",
    "y": r"mean $\|y_k\|^2$",
}


@dataclass(eq=False, repr=False)
class Trajectory:
    """The iterates x₀, x₁, … of a method: the start, and then one for each update.

    For `sgd` and `quasi_hyperbolic`, x is the parameter θ. For agents it holds their outputs.

    Attributes
    ----------
    distance : ndarray
        ‖x_k − x*‖ at each k; its root mean square, if there are several trials.
    objective : ndarray or None
        The mean of f(x_k) − f*, if f is known.
    path : ndarray or None
        The x_k of the first trial, as rows, if they were kept.
    """

    name: str
    distance: Array
    objective: Array | None
    path: Array | None

    def __repr__(self) -> str:
        return f"<{self.name}: distance {self.distance[-1]:.4g} at step {len(self.distance) - 1:,}>"

    @documented
    def plot(
        self,
        quantity: str = "distance",
        *,
        ax: Where = None,
        label: str | None = None,
        **style: Unpack[Style],
    ) -> ct.ControlPlot:
        """Draw the distance from the minimizer, or the objective, against the step k.

        Parameters
        ----------
        quantity : {"distance", "objective"}, optional
            ‖x_k − x*‖, which is the default, or f(x_k) − f*.
        {ax} {one_label} {style}

        Returns
        -------
        control.ControlPlot
            ``lines[0, 0]`` lists the curve's artists.

        See Also
        --------
        simulate : Runs a method, with or without noise.

        Examples
        --------
        >>> plot = ol.conjugate_gradient(np.diag([1, 4, 9]), 2, start=[1, 1, 1]).plot("objective")
        """
        return self._draw(quantity, Canvas(ax, label, [self.name], style))

    def _draw(self, quantity: str, canvas: Canvas) -> ct.ControlPlot:
        checks.option("quantity", quantity, ("distance", "objective"))
        values = getattr(self, quantity)
        if values is None:
            raise ValueError(
                "This run has no objective. With your own gradient, give `objective=` to "
                "`simulate`; agents and directed networks have none."
            )
        curve = Curve(np.arange(len(values)), values, canvas.labels[0], dots=True)
        return draw_run(curve, None, canvas, _DISTANCE if quantity == "distance" else _OBJECTIVE)


class Simulation(Trajectory):
    """The result of `simulate`: a `Trajectory`, and the statistics of the output z.

    Attributes
    ----------
    mean_square : ndarray
        The mean of ‖z_k − x*‖² after k updates, as `variance_response` counts them; or that of
        f(z_k) − f*, if the system's output is "objective". An output that is filtered, chosen
        or a velocity is measured from its value at rest.
    error : ndarray or None
        The half-width of its 95% confidence interval at each step, if there are several trials.
    prediction : ndarray or None
        The exact expectation of `mean_square`; None if shuffled, or on your own function.
    variance : Value
        The mean of `mean_square` in the steady state, an estimate of σ²J with a 95% `.error`.
    steps, trials : int
        The length and the number of the runs.
    diverged : bool
        Whether the run blew up. Past an overflow, the arrays hold inf.
    """

    def __init__(
        self,
        method: System | Scheduled,
        experiment: Experiment,
        tally: Tally,
        scale: steady.TimeScale | None,
    ) -> None:
        """Take the `scale` against which to check the burn-in, unless the user chose that."""
        iteration = experiment.iteration
        history = iteration.history[..., 0]
        first = np.zeros((2, len(history)))
        if len(history):
            first[0], first[1] = iteration.measure(history.T)
        squares, objective = np.hstack([first, tally.means[:2]])
        path = None if tally.path is None else np.vstack([*history, tally.path])
        if path is not None and iteration.f.origin.any():
            path += iteration.f.origin.T
        known = objective if iteration.f.has_values else None
        super().__init__(display_name(method), np.sqrt(squares), known, path)
        self.steps, self.trials = experiment.steps, experiment.trials
        self.sigma = experiment.source.sigma
        self.mean_square, self.error = tally.means[2], _error(tally, self.trials)
        self._method, self._scale, self._stretches = method, scale, tally.stretches
        self._edges, self._kind = experiment.edges, iteration.recurrence.kind
        # A user's function is not held on to, so the result pickles even if that does not.
        self._experiment = experiment if isinstance(iteration.f, Quadratic) else None
        #: Whether the system is stable on the function that it ran on, if that is known.
        self._stable: bool | None = None
        if self._experiment and isinstance(method, System):
            system = stability_model(method, experiment.source)
            self._stable = system.is_stable if system.signals.batch else system.form.visible.stable
            if self._stable and self._batches and not system.signals.batch:
                self._stable = None
        if self._stable and np.isinf(self.mean_square[-1]):
            raise OverflowError(
                "The method is stable, but the squares of its iterates pass 1e308. Rescale the "
                "problem, `start` or `sigma`."
            )
        self.diverged = self._blew_up(np.r_[first[0], tally.means[0]], len(iteration.state))

    @property
    def _batches(self) -> Minibatches | None:
        source = self._experiment and self._experiment.source
        return source if isinstance(source, Minibatches) else None

    def _blew_up(self, squares: Array, order: int) -> bool:
        early = squares[np.argmax(squares > 0) :][: 2 * order].max()
        if not (np.isfinite(early) and np.isfinite(self.mean_square[-1])):
            return True
        growth = BLOW_UP**2 if self._stable is None else 1
        return not self._stable and bool(squares[-1] / growth > early)

    @property
    def variance(self) -> Value:
        """The mean of `mean_square` in the steady state, an estimate of σ²J with a 95% `.error`."""
        if self.diverged or self._stable is False:
            return Value(math.inf)
        if self._experiment and not self.sigma:
            raise ValueError("With sigma=0 there is no noise, and so no variance; give a sigma.")
        if self._batches and self._batches.samples.is_fitted:
            raise ValueError(
                "The minimizer fits every sample, so the noise dies out with the error and leaves "
                "no variance. Read its decay from `.mean_square`."
            )
        if self._scale is not None:
            if isinstance(self._method, Scheduled):
                raise ValueError(
                    "A schedule need not have a steady state. Read the variance at each step from "
                    "`.mean_square`, or give the `burn_in` from which to average it."
                )
            level = abs(self.mean_square[self._edges[0] :].mean()) or math.inf
            needed = self._scale.burn_in(min(float(self.mean_square.max()) / float(level), 1e300))
            if self._scale.cause and self.trials < steady.SAMPLES:
                needed = max(needed, math.ceil(steady.SAMPLES / self.trials) * self._scale.stretch)
            if self._edges[0] < needed:
                raise ValueError(
                    f"{self._scale.cause}The first half of {self.steps:,} steps is too short to "
                    f"reach the steady state. Give steps={9 * needed // 4} or more, or choose "
                    "`burn_in` yourself."
                )
            if not self._experiment and steady.remembers(self._stretches):
                raise ValueError(
                    "The run is not steady: each trial remembers for longer than the rate allows, "
                    "so f is flatter than the problem's m, or has several minima. Build the "
                    "method on a wider `interval`, or give more `steps`."
                )
        return steady.estimate(self._stretches, self._edges)

    @cached_property
    def prediction(self) -> Array | None:
        """The exact expectation of `mean_square`; None if shuffled, or on your own function."""
        return self._predicted(1.0)

    def _predicted(self, looser: float) -> Array | None:
        if self._experiment is None or not self.sigma:
            return None if self._experiment is None else self.mean_square
        if self._batches and self._batches.shuffle:
            return None
        method, times = self._method, np.arange(self.steps + 1)
        state = np.hstack(self._experiment.iteration.state).T
        if self._batches:  # whose noise depends on the start
            if isinstance(method, Scheduled):
                return method.mean_squares(self.steps, state)
            course = ByBatches(method, "transfer", "modal").course(looser)
            return course.mean_squares(times, state if state.any() else None)
        if isinstance(method, Scheduled):
            response = method.variance_response(self.steps)
        else:
            response = variance_response(method, times)
        free, source = 0.0, self._experiment.source
        if state.any() and isinstance(source, Gaussian):
            quiet = replace(source, sigma=0.0)
            free = replace(self._experiment, trials=1, source=quiet, keep=False).run().means[2]
        with np.errstate(over="ignore"):
            return free + response.y[0] * self.sigma * self.sigma

    def __repr__(self) -> str:
        trials = f"{self.trials:,} trial" + "s" * (self.trials > 1)
        try:
            outcome = f"variance {self.variance.text('.5g')}"
        except ValueError:
            outcome = f"final distance {self.distance[-1]:.4g}"
        if self.diverged:
            finite = np.isfinite(self.mean_square)
            outcome = "diverged" + f", not finite from step {finite.sum():,}" * (not finite[-1])
        return f"<{self.name}: {trials} of {self.steps:,} steps, {outcome}>"

    @documented
    def plot(
        self,
        quantity: str | None = None,
        *,
        ax: Where = None,
        label: str | None = None,
        **style: Unpack[Style],
    ) -> ct.ControlPlot:
        """Draw the run against the step k: its mean square over the prediction, or its error.

        Under a minibatch, a `prediction` that has not been read yet is drawn to three digits.

        Parameters
        ----------
        quantity : {"variance", "distance", "objective"}, optional
            `mean_square` with its confidence band, ‖x_k − x*‖, or f(x_k) − f*. The default is the
            first, or without noise the second.
        {ax} {one_label} {style}

        Returns
        -------
        control.ControlPlot
            ``lines[0, 0]`` lists the run and any prediction.

        See Also
        --------
        variance_response : The prediction alone.

        Examples
        --------
        >>> run = ol.simulate(ol.heavy_ball(ol.torus(8)), 50, trials=20)
        >>> plot = run.plot(color="tab:red", title="20 trials")
        """
        if quantity is None:
            quantity = "variance" if self.sigma else "distance"
        canvas = Canvas(ax, label, [self.name + " (diverged)" * self.diverged], style)
        if checks.option("quantity", quantity, ("variance", "distance", "objective")) != "variance":
            return self._draw(quantity, canvas)
        steps = np.arange(self.steps + 1)
        curve = Curve(steps, self.mean_square, canvas.labels[0], error=self.error)
        prediction = None
        with suppress(ValueError):  # a run can be larger than any that is predicted
            is_quick = "prediction" in vars(self) or not self._batches
            prediction = self.prediction if is_quick else self._predicted(1e6)  # three digits
        return draw_run(curve, prediction, canvas, _SQUARES.get(self._kind, _SQUARES["iterate"]))


def _error(tally: Tally, trials: int) -> Array | None:
    if trials == 1:
        return None
    with np.errstate(all="ignore"):
        rms = tally.size / math.sqrt(trials)
        relative_variance = np.fmax(1 - (tally.means[2] / rms) ** 2, 0) * trials / (trials - 1)
        deviation = rms * np.sqrt(relative_variance)
        return np.where(np.isinf(rms), np.inf, steady.half_width(deviation, trials))
