"""Arrays that say which engine gave them, and how far they can be trusted."""

from typing import Any, Self

import numpy as np

from optlti.core.checks import Array


class Figures(np.ndarray):
    """An array with the `.engine` that gave it.

    What is computed from it is a plain array.

    Attributes
    ----------
    engine : {"control", "modal"}
        Whether toolbox routines gave all of it, or optlti's kernels had a part.
    kind : {"exact", "estimate"}
        It is an estimate where rounding may have cost more than 10⁻⁹ of the largest entry.
    error : float
        How far any entry of an estimate may be off.
    """

    engine: str
    error: float

    @property
    def kind(self) -> str:
        """Whether it is "exact" or an "estimate"."""
        return "estimate" if self.error else "exact"

    @classmethod
    def of(cls, values: Array, engine: str, error: float = 0.0) -> Self:
        """Return a view of `values` that knows its engine and its error."""
        figures = values.view(cls)
        figures.engine, figures.error = engine, error
        return figures

    def __array_finalize__(self, source: Array | None) -> None:
        self.engine = getattr(source, "engine", "modal")
        self.error = getattr(source, "error", 0.0)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (np.asarray(self), self.engine, self.error)

    def __repr__(self) -> str:
        return repr(np.asarray(self)) + f" ± {self.error:.2g}" * bool(self.error)

    def __str__(self) -> str:
        return str(np.asarray(self)) + f" ± {self.error:.2g}" * bool(self.error)
