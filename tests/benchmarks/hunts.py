"""How long the hunt takes to find and shrink each exhibit, with no family given.

The peer is one run of the real TFLite converter on a chain, which is what trying a single case by
hand would cost. The figures are medians over the seeds. A sweep of the one-axis chains has the
same peer.
"""

import statistics
from functools import partial

import convlab as cl
from tests.benchmarks.timing import best_seconds, duration, print_table, timed
from tests.oracle.converter_runs import converted

SEEDS = range(3)


def cells(rule, peer):
    times, hunts = zip(*(timed(partial(cl.hunt, rule, seed=seed)) for seed in SEEDS))
    wrong = [hunt for hunt in hunts if hunt.verdict == "wrong"]
    seconds, graphs = statistics.median(times), statistics.median(hunt.tried for hunt in hunts)
    largest = max((x.size for hunt in wrong for x in hunt.inputs.values()), default=0)
    found = f"{len(wrong)} of {len(hunts)}"
    return f"`{rule.name}`", found, duration(seconds), f"{seconds / peer:.0f}", graphs, largest


def swept(rule, peer):
    seconds, found = timed(partial(cl.sweep, rule))
    return f"`{rule}`", f"{found.tried:,}", duration(seconds), f"{found.tried * peer / seconds:.0f}"


def main(_):
    cl.hunt("tidy", examples=1)  # imports Hypothesis
    (peer,) = best_seconds([partial(converted, cl.example("guessed-padding"))], rounds=5)
    head = "Exhibit", "Seeds that find it", "Time", f"Converter runs of {duration(peer)}"
    print_table(
        (*head, "Graphs tried", "Input cells, at most"),
        (cells(rule, peer) for rule in cl.list_rules() if rule.kind == "unsound"),
    )
    print_table(
        ("Sweep", "Chains", "Time", "Chains for each converter run"),
        (swept(rule, peer) for rule in ("tflite-recover-dilation", "recover-dilation")),
    )
