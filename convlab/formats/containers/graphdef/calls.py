"""Inlining the calls that freezing leaves, as it does for each grouped convolution of Keras."""

import copy
from collections.abc import Mapping

from convlab.formats.containers.graphdef.values import Proto
from convlab.formats.containers.graphdef.wiring import tensor_name
from convlab.formats.dialects.tensorflow.table import native_name
from convlab.support.limits import limits

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_WITHOUT_EFFECT = ("NoOp", "Assert")
_MOST_DEPTH = 16  # a function that calls itself stays a call from here on


def inlined(definition: Proto) -> list[Proto]:
    """The graph's nodes, in which a call of known ops is its body and an IdentityN of its name."""
    functions = {function.signature.name: function for function in definition.library.function}
    taken = {node.name for node in definition.node}
    nodes, pending = [], [(node, 0) for node in reversed(definition.node)]
    while pending:
        node, depth = pending.pop()
        body = _body(node, functions) if node.op in _CALLS and depth < _MOST_DEPTH else None
        if body is None or taken.intersection(inner.name for inner in body[:-1]):
            nodes.append(node)
            continue
        taken.update(inner.name for inner in body)
        limits.enforce("nodes", len(taken), "the graph, with its calls inlined")
        pending += [(inner, depth + 1) for inner in reversed(body)]
    return nodes


def _body(call: Proto, functions: Mapping[str, Proto]) -> list[Proto] | None:
    function = functions.get(call.attr["f"].func.name) if "f" in call.attr else None
    if function is None or function.signature.attr or not function.signature.output_arg:
        return None
    if not all(_is_known(node.op) for node in function.node_def):
        return None
    arguments = [argument.name for argument in function.signature.input_arg]
    operands = [name for name in call.input if not name.startswith("^")]
    inner = {node.name: node for node in function.node_def}
    needed: dict[str, Proto] = {}
    unwired: list[Proto] = []

    def outside(tensor: str) -> str:
        """Inside a function a tensor is an argument, or node:result:index."""
        if tensor in arguments:
            return str(operands[arguments.index(tensor)])
        name, result, index = tensor.split(":")
        if native_name(inner[name].op) == "FusedBatchNormV3" and result != "y":
            raise ValueError(tensor)  # of the known ops, only this has results of several names
        if name not in needed:
            needed[name] = copy.deepcopy(inner[name])
            unwired.append(needed[name])
        return tensor_name(f"{call.name}/{name}", int(index))

    try:
        results = [outside(function.ret.get(end.name, "")) for end in function.signature.output_arg]
        while unwired:
            node = unwired.pop()
            node.name = f"{call.name}/{node.name}"
            node.input[:] = [outside(name) for name in node.input if not name.startswith("^")]
    except (KeyError, IndexError, ValueError):
        return None
    controls = [name for name in call.input if name.startswith("^")]
    end = type(call)(name=call.name, op="IdentityN", input=[*results, *controls])
    end.attr["T"].list.type[:] = [result.type for result in function.signature.output_arg]
    return [*(needed[name] for name in inner if name in needed), end]


def _is_known(op: str) -> bool:
    return native_name(op) is not None or op in (*_CALLS, *_WITHOUT_EFFECT)
