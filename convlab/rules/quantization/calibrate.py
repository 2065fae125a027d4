"""Ranges for a graph that was not trained with any, measured by running it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from convlab.core.execute import stream
from convlab.core.graph import Graph
from convlab.core.samples import sample_inputs
from convlab.core.tensors import Array, Quantization
from convlab.rewrite import Replacement, Site, Step, attempt, rule
from convlab.rules.helpers.nodes import rewired
from convlab.rules.quantization.fake_quant import fake_quant_to_pair
from convlab.rules.quantization.helpers.pairs import add_pair
from convlab.rules.quantization.helpers.ranges import Needs, Range
from convlab.support.errors import ConvlabError
from convlab.support.text import count

Feeds = Mapping[str, Array]

_ENOUGH_CELLS, _FEWEST_SAMPLES, _MOST_SAMPLES = 1 << 14, 4, 32


@rule(kind="lossy")
def calibrate(site: Site) -> Replacement | None:
    """x ≈ Dequantize(Quantize(x)), with 256 levels from the least to the greatest x that was seen

    The rule runs the graph on seeded random inputs; `convlab.calibrate` takes your own. Weights get
    levels from −127 to 127 and a scale for each output channel. Ranges that are there already stay.
    """
    return calibrate_on(site, _seeded(site.graph))


def _seeded(graph: Graph) -> Iterator[Feeds]:
    cells = 0
    for seed in range(_MOST_SAMPLES):
        if seed < _FEWEST_SAMPLES or cells < _ENOUGH_CELLS:
            yield (feeds := sample_inputs(graph, seed))
            cells += sum(value.size for value in feeds.values())


def calibrate_on(site: Site, samples: Iterable[Feeds]) -> Replacement | None:
    graph = site.graph
    needs = Needs(graph)
    if not needs.tensors and not needs.weights:
        return None
    tried = (attempt(fake_quant_to_pair, graph, node) for node in fake_quant_to_pair.sites(graph))
    fakes = [graph.node(outcome.site) for outcome in tried if isinstance(outcome, Step)]
    found = f"{fakes[0].name} is still there" if fakes else ""
    site.require(not fakes, "each FakeQuant has become a pair", found, *fakes)
    site.stop_if_refused()
    try:
        ranges, runs = _measure(graph, [*needs.tensors, *needs.weights], samples)
    except ConvlabError as error:
        raise site.refuse("the graph runs on the samples", str(error)) from None
    if empty := [name for name, (low, high) in ranges.items() if low > high]:
        raise site.refuse("each tensor has values", f"{empty[0]} is empty", graph.node(empty[0]))
    if unbounded := [name for name, (low, high) in ranges.items() if not math.isfinite(high - low)]:
        found = f"{unbounded[0]} holds NaN or infinity"
        raise site.refuse("all values are finite", found, graph.node(unbounded[0]))
    chosen = needs.quantizations(ranges)
    why = (
        f"Pairs are added to {count(len(needs.tensors), 'tensor')} and to the weights of"
        f" {count(len(needs.weights), 'layer')}."
    )
    for name in list(needs.tensors)[:1]:
        low, high = ranges[name]
        why += (
            f" On {count(runs, 'sample')}, {name} ran from {low:.4g} to {high:.4g}: {chosen[name]}."
        )
    return site.replace(_add_pairs(site, chosen), why)


def _measure(
    graph: Graph, names: Sequence[str], samples: Iterable[Feeds]
) -> tuple[dict[str, Range], int]:
    ranges, runs = dict.fromkeys(names, (math.inf, -math.inf)), 0
    for feeds in samples:
        runs += 1
        for name, value in stream(graph, feeds, names):
            if name in ranges:
                low, high = ranges[name]
                ranges[name] = float(np.min(value, initial=low)), float(np.max(value, initial=high))
    return ranges, runs


def _add_pairs(site: Site, chosen: Mapping[str, Quantization]) -> dict[str, str]:
    """The nodes that lead to a range are part of the step: it holds for their values only."""
    graph, new = site.graph, dict[str, str]()
    upstream = set(graph.ancestors(chosen))
    passed_through = set(graph.outputs) & set(graph.inputs)  # these cannot hand their names on
    for node in graph.nodes:
        computes = node in upstream and not graph.tensor(node.output).constant
        takes_part = computes or node.output in graph.outputs or passed_through & set(node.inputs)
        if takes_part and node.op != "Placeholder" and not node.opaque:
            new |= rewired(site, node, new)
        for name in filter(chosen.__contains__, node.outputs):
            new[name] = _rounded(site, new.get(name, name), chosen[name], name)
    return {name: pair for name, pair in new.items() if name not in passed_through}


def _rounded(site: Site, x: str, quant: Quantization, name: str) -> str:
    """A depthwise filter with a multiplier is reshaped, to have its outputs on one axis."""
    shape = site.type(x).static_shape
    if shape is None or quant.axis is None or shape[quant.axis] == len(quant.scales):
        return add_pair(site, x, quant, name)
    flat = site.op("Reshape", x, [*shape[: quant.axis], -1], name=f"{name}/outputs")
    return site.op("Reshape", add_pair(site, flat, quant, name), shape)
