"""Comparing two graphs on sample inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from convlab.execute import run
from convlab.graph import Graph


@dataclass(frozen=True)
class Comparison:
    verdict: str
    summary: str


def compare(a: Graph, b: Graph) -> Comparison:
    pairs = list(zip(run(a).values(), run(b).values()))
    close = all(
        x.shape == y.shape and np.allclose(x, y, atol=1e-4 * np.abs(x).max()) for x, y in pairs
    )
    return (
        Comparison("close", "The outputs agree.")
        if close
        else Comparison("different", "They differ.")
    )


def check_step(
    before: Graph,
    after: Graph,
    replaced: Mapping[str, str],
    removed: Sequence[str],
    added: Sequence[str],
) -> Comparison:
    return compare(before, after)
