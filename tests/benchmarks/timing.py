"""Measuring time and memory, and printing the figures as Markdown."""

import gc
import resource
import time
import tracemalloc
from typing import NamedTuple


def processor_time():
    """Of all threads and finished child processes. Other work on the machine hardly counts."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(action):
    start = processor_time()
    result = action()
    return processor_time() - start, result


def best_seconds(actions, rounds, repeats=1):
    """The least time of each action. They take turns, so that each meets the same load.

    With `repeats`, a turn has several runs, and the later ones find their data in the cache.
    """
    best = [float("inf")] * len(actions)
    gc.collect()
    gc.freeze()  # or each collection would walk through all of TensorFlow
    for _ in range(rounds):
        for index, action in enumerate(actions):
            best[index] = min(best[index], *(timed(action)[0] for _ in range(repeats)))
    gc.unfreeze()
    return best


def peak_bytes(action):
    """The most that Python and NumPy hold at once for the action."""
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def duration(seconds):
    return f"{figure(seconds)} s" if seconds >= 1 else f"{figure(1000 * seconds)} ms"


def megabytes(count):
    return f"{figure(count / 1e6)} MB"


def verdict(ratio, target):
    if target is None:
        return "none"
    return f"{target:g}, {'met' if ratio <= target else '**missed**'}"


class Ratio(NamedTuple):
    work: str
    ours: float
    peer: str
    theirs: float
    target: float | None
    show: object = duration

    def cells(self):
        ratio = self.ours / self.theirs
        figures = self.show(self.ours), self.peer, self.show(self.theirs)
        return self.work, *figures, f"{ratio:.2f}", verdict(ratio, self.target)


def print_table(head, rows):
    print("", "| " + " | ".join(head) + " |", "|---" * len(head) + "|", sep="\n")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)


def print_ratios(ratios):
    head = "Work", "Measured", "Against", "Its figure", "Ratio", "Target"
    print_table(head, (ratio.cells() for ratio in ratios))
