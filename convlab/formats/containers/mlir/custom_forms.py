"""StableHLO's own syntax: its dimension numbers, windows and slices, read and written."""

import re
from collections.abc import Sequence
from typing import Any

from convlab.formats.containers.mlir.attributes import write_attribute
from convlab.formats.containers.mlir.carried import holes
from convlab.formats.containers.mlir.type_text import write_type
from convlab.formats.dialects.foreign import ForeignOp
from convlab.formats.dialects.stablehlo.table import BINARY, UNARY
from convlab.support.errors import FormatError

_WINDOW_KEYS = {
    "stride": "window_strides",
    "pad": "padding",
    "lhs_dilate": "lhs_dilation",
    "rhs_dilate": "rhs_dilation",
    "reverse": "window_reversal",
}
_RAW_FIELDS = (
    ("input_batch_dimension", "input_spatial_dimensions", "input_feature_dimension"),
    (
        "kernel_spatial_dimensions",
        "kernel_input_feature_dimension",
        "kernel_output_feature_dimension",
    ),
    ("output_batch_dimension", "output_spatial_dimensions", "output_feature_dimension"),
)


def _field(text: str, name: str) -> list[int]:
    """A field of an attribute such as #stablehlo.dot<lhs_batching_dimensions = [0]>."""
    found = re.search(rf"\b{name}\s*=\s*(\[[^\]]*\]|\d+)", text)
    return [*map(int, re.findall(r"\d{1,9}", found[1]))] if found else []


def _axis_orders(text: str) -> list[list[int]]:
    """For input, filter and output: which of their axes those of NHWC, HWIO and NHWC are."""
    if "input_batch_dimension" in text:
        orders = [[axis for name in names for axis in _field(text, name)] for names in _RAW_FIELDS]
    else:
        layouts = [re.findall(r"\w+", layout) for layout in re.findall(r"\[(.*?)\]", text, re.S)]
        spatial = [str(axis) for axis in range(len(layouts[0]) - 2)] if layouts else []
        wanted = (["b", *spatial, "f"], [*spatial, "i", "o"], ["b", *spatial, "f"])
        orders = [
            [layout.index(label) for label in labels if label in layout]
            + [-1] * (len(layout) - len(labels))
            for layout, labels in zip(layouts, wanted)
        ]
    rank = len(orders[0]) if orders else 0
    if len(orders) != 3 or rank < 2 or any(sorted(order) != [*range(rank)] for order in orders):
        raise FormatError(
            "expected dimension numbers such as [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]"
        )
    return orders


def read_custom_attrs(name: str, attrs: dict[str, Any], literals: Sequence[Any]) -> dict[str, Any]:
    """The attributes that an op has in a syntax of its own."""
    if name == "convolution":
        numbers, window = (
            attrs.get("dimension_numbers", attrs.get("dim_numbers")),
            attrs.get("window", {}),
        )
        found = {full: window[key] for key, full in _WINDOW_KEYS.items() if key in window}
        return found | {"axis_orders": _axis_orders(numbers if isinstance(numbers, str) else "")}
    if name == "dot_general" and isinstance(text := attrs.get("dot_dimension_numbers"), str):
        return {
            f"{kind}_dims": tuple(
                tuple(_field(text, f"{side}_{kind}_dimensions")) for side in ("lhs", "rhs")
            )
            for kind in ("batching", "contracting")
        }
    if name == "slice" and literals and isinstance(ranges := literals[0], str):
        rows = [[*map(int, re.findall(r"\d{1,18}", row)), 1][:3] for row in ranges.split(",")]
        return dict(zip(("start_indices", "limit_indices", "strides"), zip(*rows, strict=True)))
    return {}


def write_custom_form(op: ForeignOp) -> tuple[str, str] | None:
    """An op's text with `holes`, and its types if they are no signature. None if it is generic."""
    name, operands = f"{op.dialect}.{op.name}", holes(len(op.inputs))
    if name == "shape.shape_of":
        return f"{name} {operands}", f"{write_type(op.operand_types[0])} -> {write_type(op.type)}"
    if op.dialect != "stablehlo" or op.name == "batch_norm_inference":
        return None
    if op.name == "convolution":
        return f"{name}({operands}) {_convolution(op)}", ""
    if op.name == "slice":
        listed = [f"{a}:{b}{f':{step}' * (step > 1)}" for a, b, step in op.attrs["ranges"]]
        rest = f" [{', '.join(listed)}]"
    elif op.name == "dot_general":
        rest = ", contracting_dims = {} x {}".format(*op.attrs["contracting_dims"])
    else:
        rest = "".join(f", {key} = {value}" for key, value in op.attrs.items())
    one_type = op.name in (*UNARY.values(), *BINARY.values(), "reverse")
    return f"{name} {operands}{rest}", write_type(op.type) if one_type else ""


def _convolution(op: ForeignOp) -> str:
    spatial = ", ".join(map(str, range(len(op.attrs["padding"]))))
    image = f"[b, f, {spatial}]" if op.attrs["channels_first"] else f"[b, {spatial}, f]"
    window = ", ".join(
        f"{key} = {write_attribute(op.attrs[full])}"
        for key, full in _WINDOW_KEYS.items()
        if full in op.attrs
    )
    groups = {"batch_group_count": 1, "feature_group_count": op.attrs["feature_group_count"]}
    return (
        f"dim_numbers = {image}x[{spatial}, i, o]->{image}, window = {{{window}}}"
        f" {write_attribute(groups)}"
    )
