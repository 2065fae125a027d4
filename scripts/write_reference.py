"""Write the pages of docs/ that come from the code: python -m scripts.write_reference"""

import inspect
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any

import convlab as cl
import convlab_widgets
from convlab import course
from convlab.cells.equations import Cell, Equation, Operand, Term
from convlab.cells.taps import Stage, Taps
from convlab.check.diagnosis.divergence import Divergence
from convlab.check.difference import TensorDiff
from convlab.core.conv import Conv
from convlab.core.geometry import Geometry
from convlab.core.op import OPS, Op
from convlab.device.cost import Cost, Counts
from convlab.device.numerics import Errors, Layer, Numerics
from convlab.device.placement import Placement, Subgraph, Transfer
from convlab.formats.dialects.litert.spellings import SPELLINGS
from convlab.formats.dialects.litert.table import BUILTIN_NAMES
from convlab.formats.dialects.onnx.reader import READERS
from convlab.gallery import EXAMPLES
from convlab.hunting import Hunt, Sweep
from convlab.rewrite import Rule
from convlab.rewrite.outcomes import Explanation, Fault, Refusal
from convlab.rewrite.rule import DEFAULT_RULES
from convlab.rewrite.site import Condition
from convlab.rules.tflite_converter.report import ChainReport
from convlab_widgets.traits import OfTheWork
from scripts.rule_conditions import conditions

_NOTICE = "<!-- Written by `python -m scripts.write_reference`. Change the code, not this page. -->"
_MOST_SITES = 6
_MEMBER_KINDS = (FunctionType, property, cached_property, OfTheWork)


def _rule_group(rule: Rule) -> str:
    if rule.name in DEFAULT_RULES:
        return "Default rules"
    return {"exact": "Further exact rules", "lossy": "Lossy rules", "unsound": "Unsound exhibits"}[
        rule.kind
    ]


def _rule_entry(rule: Rule) -> Iterator[str]:
    identity, _, remarks = rule.identity.partition("\n")
    yield f"### {rule.name}\n\n`{identity}`"
    if remarks.strip():
        yield remarks.strip()
    sites = ", ".join(rule.at) if len(rule.at) <= _MOST_SITES else f"{len(rule.at)} kinds of op"
    shown = [f'`cl.example("{e.name}")`' for e in EXAMPLES.values() if rule.name in e.rules]
    tried = f"Tried at {sites}." if rule.at else "Tried once on the whole graph."
    yield tried + (f" Example: {shown[0]}." if shown else "")
    if demands := conditions(rule):
        yield "Conditions:\n\n" + "\n".join(f"- {demand}" for demand in demands)


def _rules() -> Iterator[str]:
    yield """# Rule catalogue

An *exact* rule keeps every value: bit for bit on integers, and up to the rounding of floats. A
*lossy* rule changes values on purpose and reports by how much. An *unsound* rule reproduces a real
compiler's fault. `cl.optimize(graph)` sweeps the default rules in the order below; any other rule
runs only when it is named."""
    groups: dict[str, list[Rule]] = {}
    for rule in sorted(cl.list_rules(), key=lambda rule: rule.kind):
        if rule.built_in:
            groups.setdefault(_rule_group(rule), []).append(rule)
    for title, rules in groups.items():
        yield f"## {title}"
        for rule in rules:
            yield from _rule_entry(rule)


def _op_row(op: Op) -> str:
    builtin = BUILTIN_NAMES.get(op.name.removeprefix("_Fused"))
    native = op.role == "source" or op.name == "Identity"
    tflite = builtin or (
        "written with other ops" if op.name in SPELLINGS or op.decompose else "yes" * native
    )
    quantized = "yes" if op.quantized or op.role in ("move", "source") else ""
    return f"| {op.name} | {op.role} | {', '.join(op.attrs)} | {quantized} | {tflite} |"


def _ops() -> Iterator[str]:
    yield """# Ops and formats

Ops carry TensorFlow's names, operands and meaning, and are read from and written to GraphDefs and
the `tf` dialect of MLIR under those names. Those that TensorFlow lacks, such as HardSwish and the
fused depthwise convolution, are written with ops that it has. The last column is the operator in a
`.tflite` file and, in lower case, in the `tfl` dialect. [MLIR](mlir.md) lists StableHLO's ops. Any
op that is not here is carried along unchanged, and run only by [its format's runtime](runtimes.md).

Rules and proofs go by an op's role. A *move* copies cells or pads with zeros; a *channelwise* op is
elementwise with a parameter for each channel."""
    header = (
        "| Op | Role | Attributes | Runs on quantized tensors | .tflite |\n|---|---|---|---|---|"
    )
    yield "\n".join([header, *(_op_row(OPS[name]) for name in sorted(OPS, key=str.lower))])
    yield "## ONNX\n\nThese of [ONNX's ops](onnx.md) are translated:"
    yield ", ".join(sorted([*READERS, "Constant"], key=str.lower)) + "."


def _brief(default: Any) -> Any:
    plain = isinstance(default, str | int | float | None) or default in (
        (),
        inspect.Parameter.empty,
    )
    return default if plain else ...


def _member(name: str, value: Any) -> str:
    """A name with its parameters, and its docstring."""
    signature = ""
    if inspect.isfunction(value) or (inspect.isclass(value) and name in _CONSTRUCTED):
        parameters = [
            parameter.replace(annotation=parameter.empty, default=_brief(parameter.default))
            for parameter in inspect.signature(value).parameters.values()
            if parameter.name != "self"
        ]
        signature = str(inspect.Signature(parameters)).replace("Ellipsis", "…")
    text = " ".join(("" if value is None else value.__doc__ or "").split())
    return f"- `{name}{signature}`" + (f": {text}" if text else "")


_CONSTRUCTED = ("Builder", "Graph", "Node", "Quantization", "Target", "TensorType", "Tolerance")
# Members that other modules of convlab need, but that are no part of the interface.
_INTERNAL = """Builder.add_node Builder.added Comparison.inputs_b Graph.call Graph.edit
Graph.tensor Node.renamed Quantization.parameters Replacement.discarded Replacement.tensors
Site.leak Step.retry Target.lacks Target.rows TensorType.least_bytes Cost.rows Geometry.all_axes
Divergence.depends_on_data Geometry.name_padding Hunt.finding Numerics.rows Placement.rows
Rule.samples Rule.sites Taps.graph Taps.stop Taps.values Graph.position Conv.unfused_op
Sweep.cases Sweep.chosen_view Sweep.family Sweep.labels Sweep.ranges Sweep.view"""
# Classes that are not exported, but whose objects the public calls return.
_RETURNED = (
    *(Cell, ChainReport, Condition, Conv, Cost, Counts, Divergence, Equation, Errors, Explanation),
    *(Fault, Geometry, Hunt, Layer, Numerics, Operand, Placement, Refusal, Rule, Stage, Subgraph),
    *(Sweep, Taps, TensorDiff, Term, Transfer),
)


def public_names() -> dict[str, dict[str, Any]]:
    """For each public module and class, its public names with their values."""
    modules = {"convlab": cl, "convlab_widgets": convlab_widgets, "convlab.course": course}
    groups = {
        title: {name: getattr(module, name) for name in module.__all__}
        for title, module in modules.items()
    }
    classes = [v for group in groups.values() for v in group.values() if inspect.isclass(v)]
    classes += _RETURNED
    for owner in classes:
        own = [base for base in owner.__mro__ if base.__module__.startswith("convlab")]
        members = {field.name: None for field in fields(owner)} if is_dataclass(owner) else {}
        members |= dict.fromkeys(getattr(owner, "_fields", ()))  # of a named tuple
        for base in (base for base in own if base is owner or base not in classes):
            members |= {n: v for n, v in vars(base).items() if isinstance(v, _MEMBER_KINDS)}
        groups[owner.__name__] = {
            name: value
            for name, value in members.items()
            if not name.startswith("_") and f"{owner.__name__}.{name}" not in _INTERNAL.split()
        }
    return groups


def _api() -> Iterator[str]:
    yield """# Python interface

What this page lists, and what the other pages say of the objects that these calls return, is public
and stays supported. Submodules other than `convlab.course` are not."""
    for title, members in public_names().items():
        if members:
            yield f"## {title}"
            yield "\n".join(_member(name, value) for name, value in members.items())


def pages() -> dict[str, str]:
    writers = {"rules.md": _rules, "ops.md": _ops, "api.md": _api}
    return {name: "\n\n".join([_NOTICE, *write()]) + "\n" for name, write in writers.items()}


if __name__ == "__main__":
    for page, content in pages().items():
        (Path(__file__).parents[1] / "docs" / page).write_text(content, encoding="utf-8")
