"""`convlab diff`."""

import warnings
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from convlab.check import Comparison, Thresholds, compare
from convlab.cli.models import open_data, open_model
from convlab.cli.terminal import DIFFERENT, OK, TROUBLE, Progress, Report, wrapped
from convlab.core.tensors import format_shape
from convlab.support.errors import ConvlabError, ConvlabWarning, FormatError
from convlab.support.text import table

_STATUS = {"identical": OK, "close": OK, "different": DIFFERENT, "inconclusive": TROUBLE}
_PLOTS = (".png", ".svg", ".html")
_NAME_LETTERS = 48


def diff(options: Namespace) -> Report:
    """Compare two models; exit 0 if they agree, 1 if they differ, 2 if that cannot be told."""
    asked = {field.name: getattr(options, f"min_{field.name}") for field in fields(Thresholds)}
    least = {name: value for name, value in asked.items() if value is not None}
    thresholds = Thresholds(**least) if least else None
    if options.plot and options.plot.suffix.lower() not in _PLOTS:
        raise ConvlabError(f"expected {', '.join(_PLOTS)} for `--plot`, found {options.plot}")
    a, b = open_model(options), open_model(options, "_b")
    comparison = compare(
        a,
        b,
        open_data(options, a),
        tolerance=options.tolerance,
        seed=options.seed,
        progress=Progress(),
        runtime=(options.runtime, options.runtime_b or options.runtime),
        thresholds=thresholds,
    )
    parts = [comparison_text(comparison)]
    if comparison.accuracy:
        tables = comparison.accuracy.output_rows(), comparison.accuracy.layer_rows()
        parts += [_table(rows) for rows in tables if len(rows) > 1]
    if options.plot:
        _plot(comparison, options.plot)
    return Report("\n\n".join(parts), comparison.to_dict(), _STATUS[comparison.verdict])


def _table(rows: Sequence[Sequence[str]]) -> str:
    """The end of a name is kept, since that tells names apart."""
    long = _NAME_LETTERS
    return table([(n if len(n) <= long else f"…{n[1 - long :]}", *row) for n, *row in rows], 1)


def _plot(comparison: Comparison, path: Path) -> None:
    """The verdict stands even if there is nothing to draw."""
    from convlab.draw import export  # it takes a while to load

    try:
        export(comparison, path)
    except FormatError as error:
        warnings.warn(f"no plot was written: {error}", ConvlabWarning, stacklevel=1)


def comparison_text(comparison: Comparison) -> str:
    rows = [
        [
            tensor.title,
            " and ".join(dict.fromkeys(format_shape(side.shape) for side in (tensor.a, tensor.b))),
            "yes" if tensor.agrees else "no",
            "" if tensor.max_absolute is None else f"{tensor.max_absolute:.3g}",
        ]
        for tensor in comparison.tensors
    ]
    text = wrapped(comparison.summary)
    if len(rows) < 2:
        return text
    return f"{text}\n\n{table([['output', 'shape', 'agrees', 'largest error'], *rows], 3)}"
