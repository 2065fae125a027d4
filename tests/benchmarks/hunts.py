"""How long the hunt takes to find and shrink each exhibit, with no family given.

The peer is one run of the real TFLite converter on a chain, which is what trying a single case by
hand would cost. Times are the processor's: the median over the seeds.
"""

import statistics
import time
from functools import partial

import convlab as cl
from tests.oracle.converter_runs import converted

SEEDS = range(3)


def timed(action):
    start = time.process_time()
    result = action()
    return time.process_time() - start, result


def main():
    convert = partial(converted, cl.example("guessed-padding"))
    cl.hunt("tidy", examples=1)  # imports Hypothesis
    peer = statistics.median(timed(convert)[0] for _ in range(5))
    print(f"one run of the converter: {peer:.3f} s")
    print(f"{'exhibit':28}{'found':>7}{'seconds':>9}{'÷ converter':>13}{'graphs':>8}{'cells':>7}")
    for rule in (rule for rule in cl.list_rules() if rule.kind == "unsound"):
        times, hunts = zip(*(timed(partial(cl.hunt, rule, seed=seed)) for seed in SEEDS))
        wrong = [hunt for hunt in hunts if hunt.verdict == "wrong"]
        seconds, graphs = statistics.median(times), statistics.median(h.tried for h in hunts)
        cells = max((x.size for hunt in wrong for x in hunt.inputs.values()), default=0)
        found = f"{len(wrong)}/{len(hunts)}"
        print(f"{rule.name:28}{found:>7}{seconds:9.2f}{seconds / peer:13.1f}{graphs:8}{cells:7}")


if __name__ == "__main__":
    main()
