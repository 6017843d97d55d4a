"""A system's noise and output, as a run needs them."""

from optlti.core import checks
from optlti.core.checks import Entries
from optlti.problems.side import Side
from optlti.simulation.landscapes import Custom, Landscape
from optlti.simulation.randomness import Gaussian, Minibatches, Randomness
from optlti.simulation.schedules import Scheduled
from optlti.systems.system import System


def randomness(method: System | Scheduled, f: Landscape, sigma: float, shuffle: bool) -> Randomness:
    """Return what a run of the method draws."""
    if not 0 <= (sigma := checks.real("sigma", sigma)) <= 1e150:
        raise ValueError(f"sigma is {sigma:g}; give a standard deviation from 0 to 1e150.")
    sampling = method.wiring.moments if isinstance(method, System) else method.sampling
    if sampling is None and shuffle:
        raise ValueError(
            "shuffle=True runs through the samples a batch at a time, so it needs "
            "`with_minibatch(size)` on a `least_squares` problem."
        )
    if sampling is not None:
        if isinstance(f, Custom):
            raise ValueError(
                "`with_minibatch` draws from the problem's own samples, which `gradient` would "
                "replace. Leave it out, and let your gradient draw its batch, with sigma=0."
            )
        if sigma not in (0, 1):
            raise ValueError(
                "A minibatch is the only noise, and sigma does not scale it. Leave sigma out, or "
                "give 0 for the full gradient."
            )
        if sigma:
            return Minibatches(sampling.samples, sampling.batch, bool(shuffle))
        return Gaussian(f.n, 1, 0.0)
    signals = method.algorithm.widths[1] if isinstance(method, System) else 1
    B = _matrix(method.wiring.noise, f) if isinstance(method, System) else 1.0
    if method.noise.endswith("gradient") and (P := method.problem.preconditioner) is not None:
        B = P * B if isinstance(B, float) else P @ B
    return Gaussian(f.n, signals, sigma, B)


def view(method: System | Scheduled, f: Landscape) -> Entries | float:
    """Return the C of `with_output`; if that is a matrix, times the root of an objective."""
    if isinstance(method, Scheduled):
        return 1.0
    if isinstance(S := _matrix(method.wiring.output, f), float):
        return S
    if method.method.output != "objective":
        return S.T
    if isinstance(f, Custom):
        raise ValueError(
            'Your `objective` has no coordinates to choose from, so output="objective" does not go '
            "with `with_output` here. Use one or the other."
        )
    return S.T @ method.problem.hessian_root()


def _matrix(side: Side, f: Landscape) -> Entries | float:
    if side.power == 0:
        return float(side.scale)
    if side.problem.n != f.n:
        raise ValueError(
            f"The system's noise and output are for {side.problem.n:,} coordinates, but "
            f"`minimizer` has {f.n:,}. Build the method on a problem of that size."
        )
    return side.matrix()
