"""What a network's design holds fixed: the method, and B and C as matrices."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from optlti.algorithms.closed_loop import ClosedLoop
from optlti.core.checks import Array, Entries
from optlti.design.networks import levels
from optlti.numerics.exact import Polynomial, rational
from optlti.numerics.norms import cholesky
from optlti.numerics.poles import EPS
from optlti.problems.network import from_topology
from optlti.problems.shaping import Step
from optlti.problems.side import Side
from optlti.problems.topology import Topology
from optlti.spectra.base import Spectrum
from optlti.spectra.matrices.eigen import dense
from optlti.spectra.rational import RationalFunction
from optlti.systems.system import System, own_system

#: When a lower limit on the size holds.
MIXED = " where both the noise and the output are shaped, or a mode has over 24 states"


class Setting:
    """A SISO loop on an undirected network, which the function `caller` is to redesign.

    It may have the `most` nodes and edges. Its matrices have a row for each node that has a state.
    """

    def __init__(self, system: System, caller: str, most: tuple[int, int], when: str = "") -> None:
        self.system, self.caller = own_system(system, caller), caller
        problem = self.problem = system.problem
        try:
            self.edge_count = problem.edge_count
        except ValueError as error:
            raise ValueError(f"`{caller}` needs a network, but {error}") from None
        self.size, self.leaderless = problem.n, problem.is_network
        self.require_at_most(*most, when)
        self.topology = problem.topology
        if self.topology.directed:
            raise ValueError(
                f"`{caller}` needs an undirected network, and this one is directed. Build it "
                "without directed=True, or compare graphs of your own with `sys.on`."
            )
        if not system.form.loop.is_siso:
            raise ValueError(
                f"`{caller}` needs a SISO loop, and this one is MIMO: no single signal breaks it. "
                "Design for one channel of the agent, or compare graphs of your own with `sys.on`."
            )

    def require_at_most(self, nodes: float, edges: float = math.inf, when: str = "") -> None:
        """Refuse a network that is too large."""
        for count, most, what in ((self.size, nodes, "nodes"), (self.edge_count, edges, "edges")):
            if count > most:
                raise ValueError(
                    f"The network has {count:,} {what}, past the limit of {most:,} that "
                    f"`{self.caller}` has{when}. Design a part of it, or a coarser graph."
                )

    # The loop

    @cached_property
    def loop(self) -> ClosedLoop:
        """The loop, without its hidden modes if they alone keep it from ever being stable."""
        loop = self.system.form.loop
        return loop if levels.below(loop, 0.0) else loop.without_hidden_modes()

    @cached_property
    def stable(self) -> list[levels.Range]:
        """The ranges of λ > 0 on which a mode is stable."""
        return levels.below(self.loop, 0.0)

    def is_stable(self, spectrum: Spectrum) -> bool:
        """Return whether every eigenvalue is in a stable range."""
        met = [(low, high) for low, high in self.stable if low < spectrum.L and spectrum.m < high]
        if not met or spectrum.m <= met[0][0] or met[-1][1] <= spectrum.L:
            return False
        gaps = zip((high for _, high in met), (low for low, _ in met[1:]), strict=False)
        return not any(spectrum.has_eigenvalue_in(rational(a), rational(b)) for a, b in gaps)

    def require_variance(self) -> None:
        """Refuse a system whose variance is infinite on every graph."""
        if self.system.form.passes_white_noise:
            raise ValueError(
                "The system passes continuous white noise straight through, so its variance is "
                "infinite on every graph. Colour the noise with `with_noise_filter`."
            )

    # The noise and the output

    @cached_property
    def _sides(self) -> tuple[Side, Side]:
        """B and Cᵀ. The objective is today's f, and so a part of C."""
        noise, output = self.system.wiring.noise, self.system.wiring.output
        if self.system.method.output == "objective":
            root = self.problem.hessian_root() @ output.matrix()
            output = Side(self.problem, mix=root, names=output.labels)
        return noise, output

    @cached_property
    def _levels(self) -> list[float | None]:
        """For each side S, the c with SSᵀ = c·I, if there is one."""
        return [side.scale**2 if side.power == 0 else _level(side.matrix()) for side in self._sides]

    @cached_property
    def _factors(self) -> list[Entries]:
        """B and Cᵀ up to a rotation of the signals, with no more columns than rows."""
        whole = (dense(side.matrix()) for side in self._sides)
        found = (np.linalg.qr(S.T).R.T if S.shape[1] > len(S) else S for S in whole)
        return [sparse.csr_array(S) if (S != 0).mean() < 0.02 else S for S in found]

    def along(self, V: Array) -> list[Array]:
        """Return Bᵀ and C in the basis V, up to a rotation of the signals."""
        return [S.T @ V for S in self._factors]

    @cached_property
    def kernel(self) -> RationalFunction | None:
        """The f with J = trace(Sᵀ·f(Λ)·S) for S = `shaped`; None if the modes mix."""
        known = [level for level in self._levels if level is not None]
        if not all(known) or not known or self.system.form.variance is None:
            return None
        return self.loop.variance(Polynomial([rational(math.prod(known))]))

    @cached_property
    def shaped(self) -> Entries | None:
        """The side that is not isotropic, if there is one."""
        pairs = zip(self._sides, self._levels, strict=True)
        return next((side.matrix() for side, level in pairs if level is None), None)

    @property
    def counts_every_mode(self) -> bool:
        """Whether SSᵀ gives no direction but the average less than 10⁻⁴ of its largest entry."""
        if (S := self.shaped) is None:
            return True
        gram = dense(S @ S.T)
        gram = gram / (gram.max() or 1) + self.leaderless / self.size
        return cholesky(gram, -1e-4) is not None

    def energy(self, without_average: bool) -> float:
        """Return trace(SᵀS) for S = `shaped`."""
        if (S := self.shaped) is None:
            return self.size - without_average
        return float((S * S).sum() - without_average * (S.sum(axis=0) ** 2).sum() / self.size)

    @cached_property
    def is_convex(self) -> bool:
        """Whether the stable weights are a convex set, and the variance is convex on it."""
        if self.kernel is None or len(self.stable) != 1:
            return False
        test = levels.is_convex if self.shaped is None else levels.is_matrix_convex
        return test(self.kernel, self.stable[0])

    def on(self, topology: Topology) -> System:
        """Return the system on another graph with the same nodes, of which more may be held."""
        system, method = self.system, self.system.method
        kept = np.flatnonzero(np.isfinite(topology.anchors[self.topology.free]))

        def fixed(name: str, side: Side, steps: Sequence[Step]) -> tuple[Step, ...]:
            if side.power == 0:
                return tuple(steps)
            is_own = side is system.wiring.noise or side is system.wiring.output
            if is_own and not side.on_edges and len(kept) == self.size:
                return tuple(steps)
            S = side.matrix()
            S = S if isinstance(S, np.ndarray) else sparse.csr_array(S)
            return (Step(name, matrix=S[kept], columns=side.labels),)

        (noise, output), given = self._sides, system.signals
        signals = replace(
            given, noise=fixed("B", noise, given.noise), output=fixed("C", output, given.output)
        )
        if method.output == "objective":
            method = replace(method, output="iterate")
        return System(method, from_topology(topology), system.name, signals)


def _level(S: Entries) -> float | None:
    sizes = (S * S).sum(axis=1)
    if np.ptp(sizes) > 16 * EPS * sizes.max() or S.shape[1] < S.shape[0]:
        return None
    gram = S @ S.T
    others = abs(gram).sum(axis=1) - gram.diagonal()
    return float(sizes.mean()) if others.max() <= 1e-13 * sizes.max() else None
