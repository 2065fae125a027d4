"""What `convlab optimize --target` adds to its report."""

from typing import Any

from convlab.check import compare
from convlab.cli.terminal import wrapped
from convlab.core.graph import Graph
from convlab.core.samples import sample_inputs
from convlab.core.sizes import unknowns
from convlab.core.tensors import format_shape
from convlab.device.footprint import footprint
from convlab.device.nominal import nominal_shapes
from convlab.rewrite import Trace
from convlab.runtimes import RuntimeFailure, run
from convlab.runtimes.runtime import RUNTIMES
from convlab.support.errors import ConvlabError
from convlab.targets import MICRO
from convlab.targets.target import obstacle_lines


def target_report(trace: Trace, result: Graph, seed: int) -> tuple[list[str], dict[str, Any]]:
    """Paragraphs, and the same as data. `result` is the file, read back."""
    assert trace.target
    lines = obstacle_lines(trace.target, trace.obstacles)
    left = [
        {"node": one.node, "lacking": one.lacking, "why": one.why_left} for one in trace.obstacles
    ]
    data: dict[str, Any] = {"name": trace.target.name, "obstacles": left}
    data["runs"], sentence = _tried(trace, result, seed)
    parts = ["\n".join(wrapped(line) for line in (*lines, sentence))]
    if trace.target is MICRO:
        try:
            found = footprint(trace.start, result)
        except ConvlabError as error:
            return [*parts, wrapped(f"Its memory is unknown: {error}")], data
        parts.append("\n".join(wrapped(line) for line in repr(found).splitlines()))
        data |= {"register": found.to_register, "drop": found.to_drop}
        for key, side in (("before", found.before), ("after", found.after)):
            data[key] = {"operators": len(side.live), "peak": side.peak, "arena": side.arena}
    return parts, data


def _tried(trace: Trace, result: Graph, seed: int) -> tuple[bool | None, str]:
    """Whether the target's own runtime computes what the rewritten graph does; None if not told."""
    assert trace.target
    runtime, graph = RUNTIMES[trace.target.name], trace.graph
    sized = graph
    try:
        if not runtime.resizes:  # the sizes that the file states
            sized = graph.with_shapes(nominal_shapes(graph))
        feeds = sample_inputs(sized, seed)
        run(result, dict(zip(result.inputs, feeds.values())), runtime=runtime.name)
        found = compare(graph, result, feeds, runtime=("numpy", runtime.name))
    except RuntimeFailure as error:
        return False, str(error)
    except ConvlabError as error:
        return None, f"The result was not run there: {error}"
    if found.verdict == "different":
        return False, f"{runtime.title} runs it, but computes other values. {found.summary}"
    shapes = [result.type(x).shape or () for x in result.inputs]
    if not runtime.resizes and any(unknowns(*shape[1:]) for shape in shapes):
        sizes = ", ".join(format_shape(x.shape) for x in feeds.values())
        return None, f"{runtime.title} runs a copy that is fixed at {sizes}; --shape writes one."
    return (
        True,
        f"{runtime.title} runs it. Against convlab's values on one sample: {found.verdict}.",
    )
