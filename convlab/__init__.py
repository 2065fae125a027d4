"""See, learn and debug convolution-graph rewrites."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from convlab import ops, rules  # noqa: F401 (they fill the tables of ops and rules)
from convlab.cells.taps import taps
from convlab.check import Comparison, Thresholds, Tolerance, compare
from convlab.core.builder import Builder, chain_paddings
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.tensors import Quantization, TensorType
from convlab.formats import load, save
from convlab.gallery import example, examples
from convlab.models import sample_model
from convlab.rewrite import Replacement, Site, Step, Trace, rule
from convlab.rewrite.optimizer import apply, explain, list_rules, optimize
from convlab.runtimes import run
from convlab.support.display import Displayed
from convlab.support.errors import ConvlabError, ConvlabWarning
from convlab.support.limits import limits

Displayed._to_html = lambda subject: resolve_name("convlab.draw.static:to_html")(subject)

# These load at first use, so that a command starts quickly.
_LAZY = {
    "Target": "targets:Target",
    "calibrate": "device:calibrate",
    "compare_gradients": "check.gradients:compare_gradients",
    "converter_report": "rules.tflite_converter.report:converter_report",
    "cost": "device:cost",
    "export": "draw:export",
    "figure": "draw.figures:figure",
    "footprint": "device.footprint:footprint",
    "from_mlir": "formats.containers.mlir:read",
    "hunt": "hunting:hunt",
    "load_data": "formats.data_sets:load_data",
    "mlir_diff": "formats.containers.mlir:text_diff",
    "mlir_functions": "formats.containers.mlir:read_all",
    "numeric_verify": "device:numeric_verify",
    "place": "device:place",
    "quantize": "device:quantize",
    "sweep": "hunting:sweep",
    "to_mlir": "formats.containers.mlir:write",
    "to_python": "rewrite.script:to_python",
}

if TYPE_CHECKING:
    from convlab.check.gradients import compare_gradients
    from convlab.device import Target, calibrate, cost, numeric_verify, place, quantize
    from convlab.device.footprint import footprint
    from convlab.draw import export
    from convlab.draw.figures import figure
    from convlab.formats.containers.mlir import read as from_mlir
    from convlab.formats.containers.mlir import read_all as mlir_functions
    from convlab.formats.containers.mlir import text_diff as mlir_diff
    from convlab.formats.containers.mlir import write as to_mlir
    from convlab.formats.data_sets import load_data
    from convlab.hunting import hunt, sweep
    from convlab.rewrite.script import to_python
    from convlab.rules.tflite_converter.report import converter_report
else:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'convlab' has no attribute {name!r}")
        return resolve_name(f"convlab.{_LAZY[name]}")

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "Builder",
    "Comparison",
    "ConvlabError",
    "ConvlabWarning",
    "Graph",
    "Node",
    "Quantization",
    "Replacement",
    "Site",
    "Step",
    "Target",
    "TensorType",
    "Thresholds",
    "Tolerance",
    "Trace",
    "apply",
    "calibrate",
    "chain_paddings",
    "compare",
    "compare_gradients",
    "converter_report",
    "cost",
    "example",
    "examples",
    "explain",
    "export",
    "figure",
    "footprint",
    "from_mlir",
    "hunt",
    "limits",
    "list_rules",
    "load",
    "load_data",
    "mlir_diff",
    "mlir_functions",
    "numeric_verify",
    "optimize",
    "place",
    "quantize",
    "rule",
    "run",
    "sample_model",
    "save",
    "sweep",
    "taps",
    "to_mlir",
    "to_python",
]
