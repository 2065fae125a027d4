"""StableHLO's own syntax: its dimension numbers, windows and slices, read and written."""

import re
from typing import Any

from convlab.core.tensors import TensorType
from convlab.formats.containers.mlir.attributes import write_attribute
from convlab.formats.containers.mlir.carried import holes
from convlab.formats.containers.mlir.syntax import Block, Operation, Verbatim
from convlab.formats.containers.mlir.type_text import write_type
from convlab.formats.dialects.foreign import ForeignOp
from convlab.formats.dialects.stablehlo.table import BINARY, LOGIC, UNARY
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
_GATHER_FIELDS = (
    *("offset_dims", "collapsed_slice_dims", "operand_batching_dims"),
    *("start_index_map", "index_vector_dim"),
)
_USUAL_ORDERS = ("FLOAT", "SIGNED", "UNSIGNED", "NOTYPE")
_MOST_REGION_OPS = 10  # an argmax takes as many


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


def _comparison(operation: Operation) -> dict[str, str]:
    """Direction and type are words of a custom form, or end an attribute such as #mhlo<… GT>."""
    keys = ("comparison_direction", "compare_type")
    given = {key: operation.attrs[key] for key in keys if key in operation.attrs}
    given = given or dict(zip(keys, operation.literals))
    return {key: "".join(re.findall("[A-Z]", str(text))) for key, text in given.items()}


def _expressions(region: Block) -> tuple[str, ...]:
    """What a small region returns, such as add(0,1). Empty if it reads more than its arguments."""
    terms = {name: str(number) for number, (name, _) in enumerate(region.arguments)}
    for operation in region.operations if len(region.operations) <= _MOST_REGION_OPS else ():
        dialect, _, name = operation.name.partition(".")
        operands = [terms.get(operand, "") for operand in operation.operands]
        if dialect not in ("stablehlo", "mhlo") or not all(operands) or len(operands) > 3:
            break
        if name == "return":
            return tuple(operands)
        if name == "compare":
            name = "".join(w for w in _comparison(operation).values() if w not in _USUAL_ORDERS)
        for result, _ in operation.results:
            terms[result] = f"{name}({','.join(operands)})"
    return ()


def _reduction_body(operation: Operation) -> tuple[str, ...]:
    if operation.literals[:2] == ["init", "applies"]:
        dialect, _, name = operation.literals[2].partition(".")
        return (f"{name}(0,1)",) if dialect in ("stablehlo", "mhlo") else ()
    region = operation.reducer or next(iter(operation.regions), None)
    return _expressions(region) if region else ()


def in_signature_order(operation: Operation, operands: list[str]) -> list[str]:
    """A reduce has all inputs first, but its custom form has each beside its initial value."""
    return operands[::2] + operands[1::2] if operation.reducer else operands


def read_custom_attrs(name: str, attrs: dict[str, Any], operation: Operation) -> dict[str, Any]:
    """The attributes that an op has in a syntax of its own."""
    literals = operation.literals
    if name == "compare":
        return _comparison(operation)
    if name in ("reduce", "reduce_window"):
        return {"body": _reduction_body(operation)}
    if name == "gather":
        return {
            key: tuple(_field(str(attrs.get("dimension_numbers")), key)) for key in _GATHER_FIELDS
        }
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
    if op.name == "compare":
        return f"{name} {op.attrs['comparison_direction']}, {operands}", ""
    if op.name == "reduce":
        how = f"applies stablehlo.{op.attrs['by']} across dimensions = {op.attrs['axes']}"
        return f"{name}({holes(1)} init: {holes(1)}) {how}", ""
    if op.name == "reduce_window":
        return f'"{name}"({operands}) {_window_and_region(op)}', ""
    if op.name == "slice":
        listed = [f"{a}:{b}{f':{step}' * (step > 1)}" for a, b, step in op.attrs["ranges"]]
        rest = f" [{', '.join(listed)}]"
    elif op.name == "dot_general":
        rest = ", contracting_dims = {} x {}".format(*op.attrs["contracting_dims"])
    else:
        rest = "".join(f", {key} = {value}" for key, value in op.attrs.items())
    one_type = op.name in (*UNARY.values(), *BINARY.values(), *LOGIC.values(), "reverse")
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


def _window_and_region(op: ForeignOp) -> str:
    attrs = {
        key: Verbatim(f"array<i64: {', '.join(map(str, op.attrs[key]))}>")
        for key in ("window_dimensions", "window_strides")
    }
    cell = write_type(TensorType(op.type.dtype, ()))
    return (
        f"<{write_attribute(attrs | {'padding': op.attrs['padding']})}>"
        f" ({{ ^bb0(%_a: {cell}, %_b: {cell}): %_c = stablehlo.{op.attrs['by']} %_a, %_b : {cell}"
        f" stablehlo.return %_c : {cell} }})"
    )
