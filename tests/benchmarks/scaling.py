"""Time and memory at ten times the nodes, and at ten times the pixels."""

import tempfile
from functools import partial
from pathlib import Path

import convlab as cl
from convlab.check.diagnosis import find_divergence
from convlab.check.trial import Trial
from convlab.core.samples import sample_inputs
from tests.benchmarks.deeplab import deeplab, stack, with_a_flipped_filter, with_many_outputs
from tests.benchmarks.timing import (
    Ratio,
    best_seconds,
    duration,
    megabytes,
    peak_bytes,
    print_ratios,
    print_table,
    verdict,
)

TARGET = 12
DIFFERING = "`compare`, with a fault and other names"
MANY_OUTPUTS = "`compare`, with an output for each block, renamed and in another order"
REPEATS = 5  # a single short run could fall into a quiet moment, as the long one cannot


def stages(graph, path):
    cl.save(graph, path)
    result = cl.optimize(graph, check=False).graph
    return {
        "load": partial(cl.load, path),
        "optimize": partial(cl.optimize, graph),
        "run": partial(cl.run, graph),
        "compare": partial(cl.compare, graph, result, samples=1),
        DIFFERING: partial(cl.compare, graph, with_a_flipped_filter(result, -2), samples=1),
        MANY_OUTPUTS: partial(cl.compare, *with_many_outputs(graph, result), samples=1),
        "save": partial(cl.save, graph, path),
        "cost": partial(cl.cost, graph),
    }


def repeat(action):
    for _ in range(REPEATS):
        action()


def rows(graphs, folder, names=None):
    small, large = (stages(graph, folder / f"{at}.pb") for at, graph in enumerate(graphs))
    for name in names or small:
        actions = small[name], large[name]
        batch, long = best_seconds([partial(repeat, small[name]), large[name]], rounds=2)
        times, peaks = (batch / REPEATS, long), list(map(peak_bytes, actions))
        ratios = [after / before for before, after in (times, peaks)]
        yield (
            name if name.startswith("`") else f"`{name}`",
            " to ".join(map(duration, times)),
            f"{ratios[0]:.1f}",
            " to ".join(map(megabytes, peaks)),
            f"{ratios[1]:.1f}",
            verdict(max(ratios), TARGET),
        )


def locating(graph):
    """The memory for finding a fault early in a model, where its tensors are largest, and late."""
    feeds = sample_inputs(graph)
    one_run = peak_bytes(partial(cl.run, graph, feeds))
    for at, where in ((1, "an early"), (-2, "a late")):
        other = with_a_flipped_filter(cl.optimize(graph, check=False).graph, at)
        trial = Trial(graph, other, feeds, dict(zip(other.inputs, feeds.values())))
        outputs = trial.measure(list(zip(graph.outputs, other.outputs)))
        peak = peak_bytes(partial(find_divergence, trial, outputs))
        yield Ratio(f"Locating {where} fault in DeepLab", peak, "a run", one_run, 4, megabytes)


def main(_):
    head = "Time", "Ratio", "Peak memory", "Ratio", "Target"
    with tempfile.TemporaryDirectory() as folder:
        graphs = stack(20), stack(200)
        title = " to ".join(f"{len(graph.nodes):,}" for graph in graphs)
        print_table((f"{title} nodes", *head), rows(graphs, Path(folder)))
        pictures = rows((deeplab(162), deeplab(513)), Path(folder), ["optimize", "run", "compare"])
        print_table(("DeepLab, 162×162 to 513×513", *head), pictures)
    print_ratios(locating(deeplab(513)))
