"""`convlab diff`."""

from argparse import Namespace

from convlab.check import Comparison, compare
from convlab.cli.models import open_data, open_model
from convlab.cli.terminal import DIFFERENT, OK, TROUBLE, Progress, Report, wrapped
from convlab.core.tensors import format_shape
from convlab.support.text import table

_STATUS = {"identical": OK, "close": OK, "different": DIFFERENT, "inconclusive": TROUBLE}


def diff(options: Namespace) -> Report:
    """Compare two models; exit 0 if they agree, 1 if they differ, 2 if that cannot be told."""
    a, b = open_model(options), open_model(options, "_b")
    comparison = compare(
        a,
        b,
        open_data(options, a),
        tolerance=options.tolerance,
        seed=options.seed,
        progress=Progress(),
        runtime=(options.runtime, options.runtime_b or options.runtime),
    )
    return Report(comparison_text(comparison), comparison.to_dict(), _STATUS[comparison.verdict])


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
