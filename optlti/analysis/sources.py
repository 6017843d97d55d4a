"""The variance, source by source."""

import numpy as np

from optlti.analysis.route import route
from optlti.analysis.variance import VARIANCE
from optlti.core.docstrings import documented
from optlti.core.figures import Figures
from optlti.systems.indexed import with_modes
from optlti.systems.plain import LTI, as_lti
from optlti.systems.system import System


@documented
def variance_by_source(system: LTI, *, engine: str = "auto") -> Figures:
    """Return the variance that the noise at each node causes; together they make up J.

    Parameters
    ----------
    system : LTI system
        An optlti system, or any other model, whose sources are then its inputs.
    {engine}

    Returns
    -------
    Figures
        An array, ordered as ``system.noise_labels``: the problem's labels, unless `with_noise`
        chose other sources. It has an `.engine`, a `.kind` and an `.error`.

    See Also
    --------
    covariance : With ``diagonal=True``, the variance that each node suffers.
    network_plot : Draws either on the graph.

    Examples
    --------
    >>> import networkx as nx
    >>> ol.variance_by_source(ol.gradient_flow(ol.network(nx.path_graph(3)))).round(6)
    array([0.277778, 0.111111, 0.277778])
    """
    model = with_modes(system)
    if isinstance(model, System) and model.algorithm.widths[1] > 1:  # it would sum an agent's own
        model = as_lti(system)
    parts = route(model, engine, "transfer", whole=True)
    if parts.passes_white_noise or not parts.stable:
        raise ValueError(
            "The system is unstable, or passes continuous white noise straight through, so its "
            "variance is infinite and has no parts. See `rate`, or add `with_noise_filter`."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        shares = parts.sources(VARIANCE)
    if not np.isfinite(shares).all():
        raise OverflowError("The variance exceeds 1e308; scale the input or the output.")
    return shares
