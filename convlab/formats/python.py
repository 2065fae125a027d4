"""A graph as Python code on the public interface.

Each friendly spelling of a node is tried on a scratch builder, and is written only if it adds
exactly the nodes that the graph has. So the code cannot drift from what `Builder` does.
"""

import base64
import dataclasses
import keyword
import math
import pprint
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from convlab.core.builder import Builder
from convlab.core.conv import CONV_OPS
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import OPS
from convlab.core.tensors import Array, Quantization
from convlab.support.errors import ConvlabError

_WIDTH = 96
_MOST_LISTED = 1024  # larger constants are written as bytes
_MOST_NODES_PER_CALL = 6  # a 1-D convolution with its constants
_METHODS = {
    "SpaceToBatchND": "space_to_batch",
    "BatchToSpaceND": "batch_to_space",
    "ExpandDims": "expand_dims",
    "Transpose": "transpose",
    "Pad": "pad",
    "BiasAdd": "bias_add",
    "AddV2": "add",
    "Mul": "mul",
    "Relu": "relu",
}
_RESERVED = ("b", "base64", "cl", "graph", "np", "rewritten", "samples", "steps", "float")


class _Name(str):
    """A tensor, which the code calls by its variable."""


class _Call(NamedTuple):
    method: str
    args: Sequence[Any]
    keywords: Mapping[str, Any]


def _adds(call: _Call, built: Graph, nodes: Sequence[Node]) -> bool:
    """Whether the call, made after the code that gave `built`, adds exactly these nodes."""
    if any(isinstance(name, _Name) and name not in built for name in call.args):
        return False
    scratch = Builder(base=built)
    try:
        getattr(scratch, call.method)(*call.args, **call.keywords)
    except (ConvlabError, TypeError, ValueError):
        return False
    return list(map(_comparable, scratch.added)) == list(map(_comparable, nodes))


def _comparable(node: Node) -> object:
    attrs = {
        key: (v.dtype, v.shape, v.tobytes()) if isinstance(v, np.ndarray) else repr(v)
        for key, v in node.attrs.items()
    }
    return node.name, node.op, node.inputs, node.outputs, node.quant, attrs


def _listed(array: Array) -> Any:
    """Nested lists of short numbers, or None if they would not give the same bits again."""
    if not 0 < array.size <= _MOST_LISTED or not np.isfinite(array).all():
        return None
    spellings = [array]
    if array.dtype.kind == "f":
        whole = np.clip(array.astype("float64"), -1e6, 1e6).astype(int)
        spellings = [whole, array.astype(str).astype(float), array]
    return next(s.tolist() for s in spellings if s.astype(array.dtype).tobytes() == array.tobytes())


def literal(value: Any) -> str:
    """Python code for an attribute, a quantization or an array, bit for bit."""
    if isinstance(value, np.ndarray):
        if (listed := _listed(value)) is not None:
            return call_text("np.array", [literal(listed), repr(value.dtype.name)])
        text = textwrap.wrap(base64.b64encode(value.tobytes()).decode(), _WIDTH - 20) or [""]
        data = call_text("base64.b64decode", ["\n".join(map(repr, text))])
        return f"{call_text('np.frombuffer', [data, repr(value.dtype.str)])}.reshape({value.shape})"
    if isinstance(value, Quantization):
        fields = [literal(field) for field in dataclasses.astuple(value) if field is not None]
        if value.narrowed and value.axis is None:
            fields[-1] = f"narrowed={fields[-1]}"
        return call_text("cl.Quantization", fields)
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return pprint.pformat(value, width=_WIDTH - 12, compact=True)


def call_text(function: str, arguments: Sequence[str], used: int = 0) -> str:
    """A call, on one line if it fits behind `used` columns."""
    line = f"{function}({', '.join(arguments)})"
    if used + len(line) <= _WIDTH and "\n" not in line:
        return line
    return f"{function}(\n" + "".join(textwrap.indent(f"{a},\n", "    ") for a in arguments) + ")"


def _conv_keywords(graph: Graph, node: Node, skipped: int) -> dict[str, Any]:
    """What `Builder.conv` needs beyond its defaults, without the first `skipped` spatial axes."""
    conv = graph.conv(node)
    geometry, padding = conv.geometry, conv.geometry.padding
    given = {
        "stride": geometry.strides[skipped:],
        "dilation": geometry.dilations[skipped:],
        "padding": padding if isinstance(padding, str) else list(padding[skipped:]),
        "depthwise": conv.depthwise,
        "channels_first": geometry.channels_first,
    }
    ones = (1,) * (len(geometry.kernel) - skipped)
    return {key: value for key, value in given.items() if value not in (ones, "VALID", False)}


def _spellings(graph: Graph, nodes: Sequence[Node]) -> Iterator[tuple[str, _Call]]:
    """Calls that may add these nodes, the friendliest first, each with the node that it names."""
    *_, node = nodes
    inlined = {n.output: n.attrs["value"] for n in nodes[:-1] if n.op == "Const"}

    def operands(names: Sequence[str]) -> list[Any]:
        return [inlined[name] if name in inlined else _Name(name) for name in names]

    def plain(values: Sequence[Any]) -> list[Any]:
        lists = [_listed(v) if isinstance(v, np.ndarray) else None for v in values]
        return [value if short is None else short for value, short in zip(values, lists)]

    given = operands(node.inputs)
    quant = {"quant": node.quant} if node.quant else {}
    if node.op == "Placeholder":
        dtype = {} if node.attrs["dtype"] == "float32" else {"dtype": node.attrs["dtype"]}
        yield node.name, _Call("input", [node.attrs["shape"]], dtype | quant)
    elif node.op == "Const":
        for value in (*plain([node.attrs["value"]]), node.attrs["value"]):
            yield node.name, _Call("constant", [value], quant)
    elif node.op in CONV_OPS:
        yield node.name, _Call("conv", plain(given), _conv_keywords(graph, node, 0))
    elif node.op == "Squeeze":
        yield node.name, _Call("squeeze", [*given, *node.attrs["squeeze_dims"]], {})
        if len(nodes) > 3 and nodes[-2].op in ("Conv2D", "DepthwiseConv2dNative"):
            conv, (weights,) = nodes[-2], operands(nodes[-2].inputs[1:])
            flat = weights[0] if isinstance(weights, np.ndarray) else weights
            arguments = plain([*operands(nodes[-3].inputs[:1]), flat])
            yield conv.name, _Call("conv", arguments, _conv_keywords(graph, conv, 1))
    elif node.op in _METHODS:
        layout = {"channels_first": True} if node.attrs.get("data_format") == "NCHW" else {}
        yield node.name, _Call(_METHODS[node.op], plain(given), layout)
    defaults = OPS[node.op].attrs
    attrs = {k: v for k, v in node.attrs.items() if repr(v) != repr(defaults.get(k, ...))}
    for arguments in (plain(given), given):
        yield node.name, _Call("op", [node.op, *arguments], attrs | quant)


def _next_call(graph: Graph, ahead: Sequence[Node], built: Graph) -> tuple[_Call | None, int]:
    """The call that adds the most of the nodes ahead, and how many that is."""
    for count in range(len(ahead), 0, -1):
        *parts, last = ahead[:count]
        own = {node.output for node in parts}
        readers = {reader for name in own for reader in graph.consumers(name)}
        if own & set(graph.outputs) or not readers <= {*parts, last}:
            continue
        for name, call in _spellings(graph, ahead[:count]):
            for given in dict.fromkeys([None, name, re.sub(r"_\d+$", "", name)]):
                named = call._replace(keywords={**call.keywords, "name": given}) if given else call
                if _adds(named, built, ahead[:count]):
                    return named, count
    return None, 1


def _variable(tensor: str, taken: set[str]) -> str:
    stem = re.sub(r"[^a-z0-9]+", "_", tensor.removesuffix(":0").lower())[-30:].strip("_")
    stem = stem if stem.isidentifier() and not keyword.iskeyword(stem) else f"t_{stem}"
    variable, suffix = stem, 0
    while variable in taken:
        suffix += 1
        variable = f"{stem}_{suffix}"
    taken.add(variable)
    return variable


def building_lines(graph: Graph) -> list[str]:
    """Statements that leave this graph in the variable `graph`."""
    for node in graph.nodes:
        if node.opaque:
            raise ConvlabError(
                f"node {node.name!r} is a {node.op}, which convlab carries along but cannot build;"
                " give the path of the model as `source`"
            )
    nodes = list(graph.nodes)
    if graph.inputs != tuple(node.output for node in nodes if node.op == "Placeholder"):
        nodes = list(dict.fromkeys([*map(graph.node, graph.inputs), *nodes]))
    variables: dict[str, str] = {}
    lines, taken = ["b = cl.Builder()"], set(_RESERVED)
    built, done = Graph([], []), 0

    def spell(value: Any) -> str:
        return variables[value] if isinstance(value, _Name) else literal(value)

    while done < len(nodes):
        call, count = _next_call(graph, nodes[done : done + _MOST_NODES_PER_CALL], built)
        built = built.edit([], list(enumerate(nodes[done : done + count], done)))
        node = nodes[done + count - 1]
        if call:
            arguments = [
                *map(spell, call.args),
                *(f"{key}={spell(value)}" for key, value in call.keywords.items()),
            ]
        else:
            fields = [node.name, node.op, node.inputs, dict(node.attrs), node.outputs, node.quant]
            arguments = [call_text("cl.Node", list(map(literal, fields)))]
        variables.update((name, _variable(name, taken)) for name in node.outputs)
        target = ", ".join(variables[name] for name in node.outputs)
        target = target if call else f"[{target}]"
        method = call.method if call else "add_node"
        lines.append(f"{target} = {call_text(f'b.{method}', arguments, len(target) + 3)}")
        done += count
    return [*lines, f"graph = {call_text('b.build', [variables[n] for n in graph.outputs])}"]


def with_imports(code: str) -> str:
    """The code after the imports that it needs."""
    imports = [
        "import base64\n\n" * ("base64.b64" in code),
        "import numpy as np\n\n" * ("np." in code),
    ]
    return f"{''.join(imports)}import convlab as cl\n\n{code}\n"
