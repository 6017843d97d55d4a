"""An algorithm closed round a problem, as a control.StateSpace that builds its matrices late."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from types import MappingProxyType
from typing import Any

import control as ct

from optlti.algorithms import compose
from optlti.algorithms.algorithm import Algorithm
from optlti.algorithms.method import Method
from optlti.core import checks
from optlti.core.docstrings import documented
from optlti.problems import shaping
from optlti.problems.base import Problem
from optlti.problems.entries import MatrixLike
from optlti.problems.quadratic import as_problem, with_decay
from optlti.systems import indexed, parts, realization
from optlti.systems.coordinates import filter_matrix
from optlti.systems.form import Form
from optlti.systems.lazy import LazyStateSpace
from optlti.systems.minibatch import Batch
from optlti.systems.modal import form_of
from optlti.systems.plain import LTI, control_name, display_name
from optlti.systems.wiring import Signals, Wiring

_PLAIN = Signals()


def _parameter(name: str) -> Any:
    def read(self: "System") -> float:
        if name not in self.parameters:
            raise AttributeError(f"{display_name(self)} has no {name}; see `.parameters`.")
        return self.parameters[name]

    return property(read, doc=f"The parameter {name} of the method.")


class System(LazyStateSpace):
    """An algorithm closed round a problem, from noise w to output z: ψ⁺ = Aψ + Bw, z = Cψ + Dw.

    Build one with a method such as `heavy_ball`. It is an immutable `control.StateSpace` whose
    dense matrices are built when python-control first asks; optlti's analyses never do.

    Attributes
    ----------
    problem : Problem
        What the method runs on.
    parameters : mapping
        The method's parameters; ``alpha``, ``beta``, ``gamma`` and ``delta`` are attributes too.
    noise : str
        Where the noise enters.
    plant : control.StateSpace
        The open loop, with inputs (gradient, noise) and outputs (query, iterate).
    is_stable : bool
        Whether every mode is stable and, with a minibatch, the second moments are too.
    mean : System
        The dynamics of the mean: this system, with unit gradient noise in place of a batch.
    noise_labels, seen_labels : sequence
        The node, edge or index that each source of noise belongs to, and each output.

    Examples
    --------
    >>> hb = ol.heavy_ball([[1, 0], [0, 9]])
    >>> hb.alpha, hb.beta, hb.nstates
    (0.25, 0.25, 4)
    >>> print(f"{ct.norm(hb, 2):.6f} {ol.h2_norm(hb):.6f}")
    2.434322 2.434322
    """

    problem: Problem
    algorithm: Algorithm
    method: Method
    signals: Signals
    wiring: Wiring
    form: Form
    #: What the analyses have worked out; a system never changes.
    results: dict[Hashable, Any]

    alpha, beta, gamma, delta = (_parameter(name) for name in ("alpha", "beta", "gamma", "delta"))

    def __init__(
        self, method: Method, problem: Problem | MatrixLike, name: str, signals: Signals = _PLAIN
    ) -> None:
        problem = as_problem(problem)
        if method.decay is not None:
            decayed = with_decay(problem, method.decay.weight)
            method, problem = method.decaying(decayed is not None), decayed or problem
        algorithm = method.driven
        form = form_of(method.closed_loop, problem.spectrum, method.output == "objective")
        wiring = Wiring(method, problem, signals, form)
        super().__init__(
            method=method,
            problem=problem,
            algorithm=algorithm,
            signals=signals,
            wiring=wiring,
            form=form,
            results={},
            name=control_name(name),
            dt=0 if algorithm.continuous else method.dt,
            ninputs=wiring.noise.count * algorithm.widths[1],
            noutputs=wiring.output.count * algorithm.widths[2],
            nstates=problem.spectrum.size * algorithm.order,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return System, (self.method, self.problem, self.name, self.signals), self._given_labels()

    def __repr__(self) -> str:
        values = "".join(f", {key}={value:.6g}" for key, value in self.parameters.items())
        return (
            f"<{display_name(self)} on {self.problem!r}{values}, "
            f"noise={self.noise!r}, output={self.method.output!r}{self._remarks()}>"
        )

    def _remarks(self) -> str:
        remarks = [
            f"{kind} {words}"
            for kind, steps in (("noise", self.signals.noise), ("output", self.signals.output))
            if (words := shaping.described(steps))
        ]
        if self.signals.batch is not None:
            remarks.insert(0, str(self.signals.batch))
        if self.problem.is_network and self.method.drifts:
            remarks.append("the average grows exponentially, and the figures leave it out")
        return "".join(f"; {remark}" for remark in remarks)

    __str__ = _repr_eval_ = __repr__

    @property
    def parameters(self) -> Mapping[str, float]:
        """The parameters of the method, by name."""
        return MappingProxyType(self.method.parameters)

    @property
    def noise(self) -> str:
        """Where the noise enters: "iterate", "gradient" or "plant", after "coloured" if it is."""
        return "coloured " * bool(self.method.colours) + self.method.noise

    @property
    def is_stable(self) -> bool:
        """Whether every mode is stable and, with a minibatch, the second moments are too."""
        return (self.wiring.moments or self.form).stable

    @cached_property
    def mean(self) -> "System":
        """The dynamics of the mean: this system, with unit gradient noise in place of a batch."""
        signals = replace(self.signals, batch=None)
        return (
            self
            if self.signals.batch is None
            else System(self.method, self.problem, self.name, signals)
        )

    @property
    def noise_labels(self) -> Sequence[Hashable]:
        """The node, edge or column that each source of noise belongs to."""
        return self.wiring.noise.labels

    @property
    def seen_labels(self) -> Sequence[Hashable]:
        """The node, edge or row that each output belongs to; an agent's outputs share one."""
        return self.wiring.output.labels

    # Plain systems

    def realize(self, basis: str | None = None) -> ct.StateSpace:
        """Return the closed loop as a plain StateSpace, with dense matrices.

        Parameters
        ----------
        basis : {"modal", "original"}, optional
            "modal" is block-diagonal by ascending λ, without a network's average, and has one input
            and one output for each mode. "original" stacks whole iterates. By default the signals
            are the problem's coordinates or nodes, as this system's are, and the state is that of
            "original" for a matrix and of "modal" for the rest.

        Returns
        -------
        control.StateSpace
        """
        if basis is not None:
            checks.option("basis", basis, ("modal", "original"))
        return realization.realize(self.form, self.wiring, basis, self.dt, self.name)

    def __getitem__(self, key: tuple[object, object]) -> ct.StateSpace:
        part = super().__getitem__(indexed.with_last(key))
        i = [self.output_index[label] for label in part.output_labels]
        j = [self.input_index[label] for label in part.input_labels]
        if self.is_stable and (
            found := indexed.chosen(self.method, self.signals, self.wiring, i, j)
        ):
            build = cache(partial(System, found[0], self.problem, self.name, found[1]))
            part._origin = indexed.Origin(self, i, j, build)
        return part

    def mode(self, lam: complex) -> ct.StateSpace:
        """Return the closed loop of one mode.

        Parameters
        ----------
        lam : float or complex
            Its λ, which need not be an eigenvalue; complex only if those are not all positive.

        Returns
        -------
        control.StateSpace
            Noise or output on all the edges scales it by √λ. Any other B or C is left out.
        """
        return parts.mode(self.form, self.wiring, lam).named(self.name, self.dt)

    @property
    def plant(self) -> ct.StateSpace:
        """The open loop, with inputs (gradient, noise) and outputs (query, iterate)."""
        return parts.plant(self.algorithm).named(self.name, self.dt)

    def loop(self) -> ct.StateSpace:
        """Return the loop G that λ closes in negative feedback: α/(z − 1) for descent.

        Returns
        -------
        control.StateSpace
            Its input is the error, −∇f, and its output the query point.
        """
        return parts.loop(self.method.algorithm).named(self.name, self.dt)

    # Variations

    @documented
    def on(self, problem: Problem | MatrixLike) -> "System":
        """Return the same method, with the same parameters and signals, on another problem.

        Parameters
        ----------
        {problem}

        Returns
        -------
        System
        """
        return System(self.method, problem, self.name, self.signals)

    def with_delay(self, steps: int) -> "System":
        """Return the method that applies the gradient from `steps` steps ago.

        Parameters
        ----------
        steps : int
            The delay, zero or more. The system must be discrete.

        Returns
        -------
        System

        See Also
        --------
        margins : The longest delay that it bears.
        """
        steps = checks.whole("steps", steps)
        if self.algorithm.continuous:
            raise ValueError(
                "A flow has no steps to delay; use `with_filter(control.tf(*control.pade(T, 2)))`."
            )
        return self._varied(f"delay {steps}", partial(compose.delayed, steps=steps))

    @documented
    def with_filter(self, F: LTI | float) -> "System":
        """Return the method whose gradient, with any noise on it, passes through the SISO `F`.

        Parameters
        ----------
        {F}

        Returns
        -------
        System
        """
        matrix = filter_matrix(F, self.dt)
        change = partial(compose.filtered, filter_=matrix, which=compose.GRADIENT)
        colours = self.method.colours + (matrix,) * self.method.has_own_measurement_noise
        return self._varied("filtered", change, colours=colours)

    @documented
    def with_noise_filter(self, F: LTI | float) -> "System":
        """Return the system whose noise is coloured: white noise passed through the SISO `F`.

        Parameters
        ----------
        {F}

        Returns
        -------
        System
        """
        return self._varied("coloured", colours=(*self.method.colours, filter_matrix(F, self.dt)))

    @documented
    def with_output_filter(self, F: LTI | float) -> "System":
        """Return the system in which each output passes through the SISO `F`.

        F's states count like any others, so a long moving average slows the rate.

        Parameters
        ----------
        {F}

        Returns
        -------
        System

        Examples
        --------
        >>> average = ct.tf([0.1, 0], [1, -0.9], True)
        >>> ol.rate(ol.heavy_ball(ol.interval(1, 9)).with_output_filter(average))
        0.9
        """
        return self._varied(
            "output filtered", smoothers=(*self.method.smoothers, filter_matrix(F, self.dt))
        )

    def with_noise(
        self,
        B: MatrixLike | str | None = None,
        *,
        nodes: shaping.Labels | None = None,
        covariance: MatrixLike | Mapping[Hashable, float] | None = None,
    ) -> "System":
        """Return the system whose noise is Bw, and enters where `noise=` says.

        Each call acts on the inputs that the system has by then: a second B multiplies the first.

        Parameters
        ----------
        B : array_like, sparse matrix, pandas object or "edges", optional
            A row for each node or coordinate; a pandas index names them. "edges" is one noise on
            each edge, scaled by √weight, so that BBᵀ is an undirected graph's Laplacian.
        nodes : list, optional
            Unit noise at these labels only.
        covariance : array_like, sparse matrix, pandas object or dict, optional
            The covariance matrix of w, a variance for each node, or one for all. Nodes that its
            labels leave out get no noise. B is then its symmetric square root.

        Returns
        -------
        System

        Examples
        --------
        >>> import networkx as nx
        >>> hb = ol.heavy_ball(ol.network(nx.karate_club_graph(), weight=None))
        >>> round(ol.variance(hb.with_noise(nodes=[11])), 6)
        7.001931
        """
        nodes = shaping.chosen(nodes, lambda: self.noise_labels)
        steps = shaping.of_noise(B, nodes, covariance)
        signals = replace(self.signals, noise=self.signals.noise + steps)
        return System(self.method, self.problem, self.name, signals)

    def with_output(
        self, C: MatrixLike | str | None = None, *, nodes: shaping.Labels | None = None
    ) -> "System":
        """Return the system whose output is C times this one's; a network's average goes first.

        Parameters
        ----------
        C : array_like, sparse matrix, pandas object or "edges", optional
            A column for each node or coordinate; pandas columns name them. "edges" is the
            difference along each edge, scaled by √weight.
        nodes : list, optional
            The output at these labels only.

        Returns
        -------
        System

        Examples
        --------
        >>> round(ol.variance(ol.gradient_flow(ol.torus(10)).with_output("edges")), 9)
        4.5
        """
        nodes = shaping.chosen(nodes, lambda: self.seen_labels)
        signals = replace(self.signals, output=self.signals.output + shaping.of_output(C, nodes))
        return System(self.method, self.problem, self.name, signals)

    @documented
    def with_minibatch(self, size: int, distinct: bool = False) -> "System":
        """Return the system whose only noise is that of a batch drawn afresh at each step.

        It is the LTI system with the same steady second moments, on a `least_squares` problem. Its
        `rate` is the root-mean-square rate; from 1 on it is unstable, even if its mean is not.
        Its poles, hump, settling time, gains and margins are those of the mean dynamics.

        Parameters
        ----------
        {batch}

        Returns
        -------
        System

        Examples
        --------
        >>> descent = ol.sgd(ol.least_squares([1, 1], [-1, 1]), lr=0.5)
        >>> round(ol.variance(descent.with_minibatch(1)), 6)
        0.333333
        """
        batch = Batch.of(size, distinct)
        method, signals = replace(self.method, noise="gradient"), replace(self.signals, batch=batch)
        return System(method, self.problem, batch.named(self.name, self.signals.batch), signals)

    def _share_wiring(self, other: "System") -> bool:
        """Take the other's wiring, with all that it has worked out, if this one's is the same."""
        ours, theirs = ((id(x.problem), x.method.noise, x.method.output) for x in (self, other))
        if is_same := ours == theirs and self.signals.is_like(other.signals):
            self.__dict__.update(wiring=other.wiring)
        return is_same

    def _varied(
        self, suffix: str, change: Callable[[Algorithm], Algorithm] | None = None, **changes: Any
    ) -> "System":
        method = replace(self.method.changed(change) if change else self.method, **changes)
        return System(method, self.problem, f"{self.name}, {suffix}", self.signals)


def own_system(system: Any, caller: str) -> System:
    """Return `system`, if it is one of optlti's own."""
    if not isinstance(system, System):
        raise TypeError(
            f"`{caller}` needs a method on a problem, not this {type(system).__name__}. Build one "
            "as in `heavy_ball(problem)`, or from your own loop with `from_loop(G, problem)`."
        )
    return system
