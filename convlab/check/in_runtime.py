"""A file is run in its real runtime, beside the model that it was made from, before it is kept."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from convlab.check.compare import compare
from convlab.check.difference import json_number, real_values
from convlab.core.graph import Graph
from convlab.core.samples import sample_inputs
from convlab.core.tensors import Array
from convlab.runtimes import RuntimeFailure, load_failure, run
from convlab.runtimes.loading import LITERT_KERNELS, custom_ops
from convlab.runtimes.models import unchanged_source
from convlab.support.errors import ConvlabError

_SURELY_ROUNDING = 1e-5  # a smaller drift is not worth further runs


class _Judge(NamedTuple):
    """The runtime of a format, with the names under which its sets of kernels are tried."""

    key: str  # in reports as data
    title: str
    suffix: str
    kernels: tuple[str, ...]

    def own_kernels(self, graph: Graph) -> tuple[str, ...]:
        """The kernels, if the graph is an unchanged file of this format."""
        source = unchanged_source(graph)
        return self.kernels if source and source.suffix == self.suffix else ()


_JUDGES = (
    _Judge("litert", "LiteRT", ".tflite", LITERT_KERNELS),
    _Judge("onnxruntime", "ONNX Runtime", ".onnx", ("onnxruntime",)),
)


@dataclass(frozen=True)
class InRuntime:
    """`drift` is the largest change of an output, as a share of that output's largest value."""

    runtime: str
    summary: str
    refused: bool = False
    drift: float | None = None


def runtime_data(result: InRuntime | None) -> dict[str, Any]:
    """An entry for each runtime, which is None unless it was the one asked."""
    data: dict[str, Any] = {judge.key: None for judge in _JUDGES}
    if result:
        drift = json_number(result.drift)
        data[result.runtime] = {
            "summary": result.summary,
            "refused": result.refused,
            "drift": drift,
        }
    return data


def check_in_runtime(
    original: Graph, written: Graph, sample: Mapping[str, Array], seed: int = 0, lossy: bool = False
) -> InRuntime | None:
    """What its runtime makes of the file that `written` was read from; None if it has none.

    `sample` is for the original's inputs. If it lacks one, seeded random data is used. After
    `lossy` steps, `original` is their result, and is not called the original.
    """
    judge = next((judge for judge in _JUDGES if judge.own_kernels(written)), None)
    if judge is None:
        return None
    if failure := load_failure(written):
        nor = " It does not load the original either." if load_failure(original) else ""
        return InRuntime(judge.key, f"{failure.rstrip('.')}.{nor}", refused=True)
    try:
        feeds = sample if sample.keys() >= set(original.inputs) else sample_inputs(original, seed)
        called = "the rewritten graph" if lossy else "the original"
        return _beside(judge, original, written, [feeds[name] for name in original.inputs], called)
    except ConvlabError as error:
        return InRuntime(judge.key, f"The result was not run in {judge.title}: {error}")


def _beside(
    judge: _Judge, original: Graph, written: Graph, arrays: Sequence[Array], called: str
) -> InRuntime:
    try:
        kernels, after = _first_run(written, arrays, judge.kernels)
    except RuntimeFailure as failure:
        return _failed(judge, original, arrays, failure)
    references = [kernels, "numpy"] if judge.own_kernels(original) else ["numpy"]
    reference, before = _first_run(original, arrays, references)
    drift = max(map(_drift, before, after), default=0.0)
    against = called if reference == kernels else f"convlab's run of {called}"
    if not drift:
        summary = f"In {judge.title} the result equals {against} on one sample."
        return InRuntime(judge.key, summary, drift=0.0)
    summary = (
        f"In {judge.title} the result is off {against} by up to {drift:.2g} of the largest value,"
        " on one sample."
    )
    if judge.key == "litert" and _is_dynamic_range(written):
        summary += " Its dynamic-range layers round their inputs by the range of each batch entry."
    elif drift > _SURELY_ROUNDING:
        feeds = dict(zip(original.inputs, arrays))
        judged = compare(original, written, feeds, runtime=(reference, kernels))
        if judged.verdict == "different":
            return InRuntime(judge.key, f"{summary} {judged.summary}", refused=True, drift=drift)
    return InRuntime(judge.key, summary, drift=drift)


def _failed(
    judge: _Judge, original: Graph, arrays: Sequence[Array], failure: RuntimeFailure
) -> InRuntime:
    """The failure counts against the file, unless the original shares its cause."""
    custom, own = custom_ops(original), judge.own_kernels(original)
    # ONNX Runtime lacks kernels for some valid files, which other runtimes are meant to run.
    only_there = custom or (own and judge.key == "onnxruntime")
    with suppress(ConvlabError):
        _first_run(original, arrays, own if only_there else (*own, "numpy"))
        return InRuntime(judge.key, str(failure), refused=True)
    cause = f"the model has the custom ops {', '.join(custom)}" if custom else str(failure)
    summary = f"Neither the original nor the result could be run in {judge.title} here: {cause}."
    return InRuntime(judge.key, summary)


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
