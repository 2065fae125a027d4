"""A graph and its steps as Python code that replays them."""

import os
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from convlab.core.graph import Graph
from convlab.core.tensors import Array
from convlab.formats.python import building_lines, call_text, literal, with_imports
from convlab.formats.source_file import LoadCall
from convlab.rewrite.outcomes import Step

_MOST_SAMPLE_BYTES = 1 << 20


def _samples_line(samples: Sequence[Mapping[str, Array]], most_bytes: int) -> str:
    if sum(x.nbytes for sample in samples for x in sample.values()) > most_bytes:
        return "# Your calibration data is too large to write out: assign it to `samples` first."
    entries = (", ".join(f"{name!r}: {literal(x)}" for name, x in s.items()) for s in samples)
    return "samples = [\n" + "".join(textwrap.indent(f"{{{e}}},\n", "    ") for e in entries) + "]"


def start_lines(
    graph: Graph, source: str | os.PathLike[str] | None = None, **load_options: Any
) -> list[str]:
    if source is None:
        return building_lines(graph)
    return [_load_line(repr(os.fspath(source)), load_options)]


def loading_lines(call: LoadCall, variable: str) -> list[str]:
    """The call that gave a graph. A live model is taken from `variable`."""
    if call.path:
        return [_load_line(repr(os.fspath(call.path)), call.options)]
    return [
        f"# Assign your {call.title!r} to `{variable}` first.",
        _load_line(variable, call.options),
    ]


def _load_line(model: str, options: Mapping[str, Any]) -> str:
    keywords = [f"{key}={literal(value)}" for key, value in options.items()]
    return f"graph = {call_text('cl.load', [model, *keywords])}"


def replay_lines(steps: Sequence[Step], most_bytes: int = _MOST_SAMPLE_BYTES) -> list[str]:
    lines = []
    for index, step in enumerate(steps):
        before = "steps[-1].after" if index else "graph"
        if step.definition.samples:
            lines.append(_samples_line(step.definition.samples, most_bytes))
            applied = f"cl.calibrate({before}, samples)"
        else:
            arguments = [before, repr(step.rule)]
            arguments += [repr(step.site)] * bool(step.definition.at) + ["force=True"] * step.forced
            applied = call_text("cl.apply", arguments, len("steps.append()"))
        lines.append(f"steps.append({applied})" if index else f"\nsteps = [{applied}]")
    if steps:
        lines.append("rewritten = steps[-1].after")
    return lines


def to_python(
    graph: Graph,
    steps: Sequence[Step] = (),
    source: str | os.PathLike[str] | None = None,
    **load_options: Any,
) -> str:
    """Code that rebuilds `graph` under that name and replays `steps` into `steps` and `rewritten`.

    With `source`, the graph is loaded from that file, with the keywords of `load`, instead.
    """
    lines = [*start_lines(graph, source, **load_options), *replay_lines(steps)]
    return with_imports("\n".join(lines))
