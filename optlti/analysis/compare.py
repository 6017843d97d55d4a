"""A table of the main figures of several systems."""

import html
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from optlti.analysis.hinf import hinf_norm
from optlti.analysis.hump import Hump, hump
from optlti.analysis.rate import Rate, rate
from optlti.analysis.settling import settling_time
from optlti.analysis.timebase import describe
from optlti.analysis.variance import variance
from optlti.core.checks import RoundingError
from optlti.core.docstrings import documented
from optlti.core.progress import progress
from optlti.core.value import Value
from optlti.plots.canvas import labels
from optlti.problems.shaping import described
from optlti.systems.plain import LTI, as_list, as_lti, display_name
from optlti.systems.system import System

if TYPE_CHECKING:
    import pandas

_HEADINGS = {
    "name": "system",
    "time_base": "time base",
    "noise": "noise",
    "rate": "rate",
    "settling_time": "settling",
    "variance": "variance",
    "hinf_norm": "H-infinity",
    "hump": "hump",
    "hump_step": "at",
}

#: The leading columns are words, and the rest numbers.
_WORDS = 3


class Comparison:
    """The table that `compare` returns; it prints in a terminal and in a notebook.

    Attributes
    ----------
    rows : list of dict
        One for each system, with the keys name, time_base, noise, rate, settling_time,
        variance, hinf_norm, hump and hump_step. Iterating and indexing give them too.
    """

    def __init__(self, rows: list[dict[str, Any]]) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.rows[index]

    def to_pandas(self) -> "pandas.DataFrame":
        """Return the table for pandas, which must be installed.

        Returns
        -------
        pandas.DataFrame
            A row for each system, indexed by name.
        """
        try:
            import pandas
        except ImportError:
            raise ImportError("This needs pandas: `pip install pandas`, or use `.rows`.") from None

        return pandas.DataFrame(self.rows).set_index("name")

    def _cells(self) -> list[list[str]]:
        body = [[_text(key, row[key]) for key in _HEADINGS] for row in self.rows]
        return [list(_HEADINGS.values()), *body]

    def _notes(self) -> list[str]:
        kinds = {cell.kind for row in self.rows for cell in row.values() if isinstance(cell, Value)}
        notes = {
            "upper bound": "≤ a bound over all of [m, L]",
            "lower bound": "≥ attained, but not proved to be the worst",
            "estimate": "± an estimate",
        }
        found = [note for kind, note in notes.items() if kind in kinds]
        is_lost = any(cell != cell for row in self.rows for cell in row.values())
        return found + ["nan: rounding decides it"] * is_lost

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = [
            "  ".join(
                cell.ljust(width) if index < _WORDS else cell.rjust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            for row in cells
        ]
        return "\n".join(lines + self._notes())

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            aligns = ["left"] * _WORDS + ["right"] * (len(cells) - _WORDS)
            return "".join(
                f'<{tag} style="text-align:{align}">{html.escape(cell)}</{tag}>'
                for cell, align in zip(cells, aligns, strict=True)
            )

        head, *body = self._cells()
        rows = "".join(f"<tr>{row(cells, 'td')}</tr>" for cells in body)
        caption = f"<caption>{'; '.join(self._notes())}</caption>" if self._notes() else ""
        # The classes keep a notebook from typesetting a name that holds dollar signs.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore">{caption}'
            f"<thead><tr>{row(head, 'th')}</tr></thead><tbody>{rows}</tbody></table>"
        )


def _text(key: str, cell: Any) -> str:
    if isinstance(cell, str):
        return " ".join(cell.splitlines())
    value = cell if isinstance(cell, Value) else Value(cell)
    if isinstance(value, Rate) and 0 < abs(value.gap) < 1e-5:
        excess = Value(-value.gap, value.kind, value.error).text("+.4g")
        return re.sub(r"(?=[+-])", "1", excess, count=1)
    counts_steps = key in ("settling_time", "hump_step") and math.isfinite(value) and value % 1 == 0
    return value.text(".0f" if counts_steps and value < 1e9 else ".7g")


@documented
def compare(
    systems: LTI | Iterable[LTI] | Mapping[str, LTI],
    *,
    tol: float = 0.01,
    label: str | Sequence[str] | None = None,
    engine: str = "auto",
) -> Comparison:
    """Return a table of rate, settling time, variance, H∞ norm and hump.

    Parameters
    ----------
    systems : LTI system, list of them, or dict of them by label
        Any mix of optlti, python-control and `scipy.signal` systems. A discrete one counts
        steps and a continuous one time, and the table shows which.
    {tol}
    label : str or list of str, optional
        The text for each row, in place of the system's name.
    {engine}

    Returns
    -------
    Comparison
        With `.rows` and `.to_pandas()`.

    See Also
    --------
    rate, settling_time, variance, hinf_norm, hump

    Examples
    --------
    >>> ol.compare([ol.heavy_ball(ol.torus(16, dim=2))])
    system      time base  noise         rate  settling  variance  H-infinity     hump  at
    ----------  ---------  -------  ---------  --------  --------  ----------  -------  --
    heavy ball  discrete   iterate  0.7575469        32  707.3518    17.01158  2.77768   3
    """
    if isinstance(systems, Mapping):
        systems, label = systems.values(), label or list(systems)
    models = [as_lti(system) for system in as_list(systems)]
    names, rows = labels(label, [display_name(model) for model in models]), []
    for model, name in zip(progress(models, "systems"), names, strict=True):
        peak = _unless_lost(hump, model, engine)
        cells = (
            str(name),
            describe(model.dt),
            _noise(model),
            rate(model, engine=engine),
            _unless_lost(partial(settling_time, tol=tol), model, engine),
            _unless_lost(variance, model, engine),
            _unless_lost(hinf_norm, model, engine),
            *((peak.peak, peak.step) if isinstance(peak, Hump) else (peak, peak)),
        )
        rows.append(dict(zip(_HEADINGS, cells, strict=True)))
    return Comparison(rows)


def _unless_lost(figure: Callable[..., Value], model: LTI, engine: str) -> Value:
    try:
        return figure(model, engine=engine)
    except RoundingError:
        return Value(math.nan)


def _noise(model: Any) -> str:
    if not isinstance(model, System):
        return "input"
    noise, output = described(model.signals.noise), described(model.signals.output)
    unusual = model.method.output in ("objective", "velocity")
    seen = f"to {model.method.output}" if unusual else "to output" * bool(output)
    source = str(model.signals.batch or model.noise)
    return " ".join(filter(None, [source, noise, seen, output]))
