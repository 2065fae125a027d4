"""A model's own functions, whose ops are put in the place of each call."""

from graphlib import CycleError, TopologicalSorter
from typing import Any

from onnx import ModelProto, checker, inliner

from convlab.formats.containers.onnx.values import nodes_within
from convlab.support.errors import FormatError
from convlab.support.limits import limits


def _calls(nodes: Any) -> list[tuple[str, str, str]]:
    return [(node.domain, node.op_type, node.overload) for node in nodes_within(nodes)]


def inlined(model: ModelProto) -> ModelProto:
    """A function for another opset than the model's stays, and its calls are carried along."""
    if not model.functions:
        return model
    calls = {(f.domain, f.name, f.overload): _calls(f.node) for f in model.functions}
    sizes: dict[tuple[str, str, str], int] = {}
    try:
        for key in TopologicalSorter(calls).static_order():
            sizes[key] = 1 + sum(sizes[called] for called in calls.get(key, ()))
        total = sum(sizes.get(called, 1) for called in _calls(model.graph.node))
        limits.enforce("nodes", total, "the graph with its functions written out")
        return inliner.inline_local_functions(model)
    except CycleError:
        raise FormatError("one of its functions calls itself") from None
    except (checker.ValidationError, RuntimeError, ValueError) as error:
        raise FormatError(f"its functions do not fit their calls: {error}") from None
