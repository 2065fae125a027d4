"""A .tflite file is run in LiteRT, beside the model that it was made from, before it is kept."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from convlab.check.compare import compare
from convlab.check.difference import json_number, real_values
from convlab.core.graph import Graph
from convlab.core.samples import sample_inputs
from convlab.core.tensors import Array
from convlab.runtimes import RuntimeFailure, load_failure, run
from convlab.runtimes.loading import LITERT_KERNELS, custom_ops, is_tflite_file
from convlab.support.errors import ConvlabError

_SURELY_ROUNDING = 1e-5  # a smaller drift is not worth further runs


@dataclass(frozen=True)
class InLiteRT:
    """`drift` is the largest change of an output, as a share of that output's largest value."""

    summary: str
    refused: bool = False
    drift: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"drift": json_number(self.drift)}


def check_in_litert(
    original: Graph, written: Graph, sample: Mapping[str, Array], seed: int = 0
) -> InLiteRT | None:
    """What LiteRT makes of the file that `written` was read from; None if that is no .tflite.

    `sample` is for the original's inputs. If it lacks one, seeded random data is used.
    """
    if not is_tflite_file(written):
        return None
    if failure := load_failure(written):
        nor = " It does not load the original either." if load_failure(original) else ""
        return InLiteRT(f"{failure.rstrip('.')}.{nor}", refused=True)
    try:
        feeds = sample if sample.keys() >= set(original.inputs) else sample_inputs(original, seed)
        return _beside(original, written, [feeds[name] for name in original.inputs])
    except ConvlabError as error:
        return InLiteRT(f"The result was not run in LiteRT: {error}")


def _beside(original: Graph, written: Graph, arrays: Sequence[Array]) -> InLiteRT:
    try:
        kernels, after = _first_run(written, arrays, LITERT_KERNELS)
    except RuntimeFailure as failure:
        return _failed(original, arrays, failure)
    references = [kernels, "numpy"] if is_tflite_file(original) else ["numpy"]
    reference, before = _first_run(original, arrays, references)
    drift = max(map(_drift, before, after), default=0.0)
    against = "the original" if reference == kernels else "convlab's run of the original"
    if not drift:
        return InLiteRT(f"In LiteRT the result equals {against} on one sample.", drift=0.0)
    summary = (
        f"In LiteRT the result is off {against} by up to {drift:.2g} of the largest value,"
        " on one sample."
    )
    if _is_dynamic_range(written):
        summary += " Its dynamic-range layers round their inputs by the range of each batch entry."
    elif drift > _SURELY_ROUNDING:
        feeds = dict(zip(original.inputs, arrays))
        judged = compare(original, written, feeds, runtime=(reference, kernels))
        if judged.verdict == "different":
            return InLiteRT(f"{summary} {judged.summary}", refused=True, drift=drift)
    return InLiteRT(summary, drift=drift)


def _failed(original: Graph, arrays: Sequence[Array], failure: RuntimeFailure) -> InLiteRT:
    """The failure counts against the file, unless the original shares its cause."""
    custom = custom_ops(original)
    with suppress(ConvlabError):
        own = LITERT_KERNELS if is_tflite_file(original) else ()
        _first_run(original, arrays, own if custom else (*own, "numpy"))
        return InLiteRT(str(failure), refused=True)
    cause = f"the model has the custom ops {', '.join(custom)}" if custom else str(failure)
    return InLiteRT(f"Neither the original nor the result could be run in LiteRT here: {cause}.")


def _first_run(
    graph: Graph, arrays: Sequence[Array], runtimes: Sequence[str]
) -> tuple[str, list[Array]]:
    """The first of these runtimes that runs the graph, and the real values of the outputs."""
    failures = []
    for runtime in runtimes:
        try:
            values = run(graph, dict(zip(graph.inputs, arrays)), runtime=runtime)
        except RuntimeFailure as failure:
            failures.append(failure)
        else:
            return runtime, [real_values(values[y], graph.type(y).quant) for y in graph.outputs]
    raise failures[0] if failures else RuntimeFailure("no runtime has its custom ops")


@np.errstate(all="ignore")
def _drift(before: Array, after: Array) -> float:
    if before.shape != after.shape:
        return np.inf
    if before.dtype.kind not in "biuf":
        return 0.0 if np.array_equal(before, after) else np.inf
    changed = (before != after) & ~(np.isnan(before) & np.isnan(after))
    error = np.abs(before.astype("float64") - after)[changed].max(initial=0)
    largest = np.abs(before[np.isfinite(before)].astype("float64")).max(initial=0)
    return float(np.nan_to_num(error / largest, nan=np.inf, posinf=np.inf)) if error else 0.0


def _is_dynamic_range(graph: Graph) -> bool:
    """Whether a layer that computes in floats has quantized weights."""
    return any(
        graph.type(name).quant and graph.tensor(name).constant
        for node in graph.nodes
        if graph.type(node.output).is_float and not graph.tensor(node.output).constant
        for name in node.inputs
    )
