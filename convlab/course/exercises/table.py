"""What an exercise is, and the table of them."""

import ast
import inspect
import math
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from convlab.core.graph import Graph
from convlab.core.tensors import Array

Rng: TypeAlias = np.random.Generator
Case: TypeAlias = Mapping[str, Any]  # the arguments of one call, by name and in order
Pair: TypeAlias = tuple[int, int]  # front and back
Answer: TypeAlias = Callable[..., Any]
Observe: TypeAlias = Callable[[Answer, Case], Mapping[str, Any]]
Solution = TypeVar("Solution", bound=Answer)

_CASES = 40


def _size(case: Case) -> int:
    """Nodes and cells, and plain numbers by their value."""

    def of(value: Any) -> int:
        if isinstance(value, Graph):
            return len(value.nodes)
        return abs(value) if isinstance(value, int) else int(np.size(value))

    return sum(map(of, case.values()))


def _ones(case: Case) -> int:
    return sum(isinstance(value, int) and value == 1 for value in case.values())


def result_of(answer: Answer, case: Case) -> dict[str, Any]:
    return {"the result": answer(*case.values())}


@dataclass(frozen=True)
class Exercise:
    """An answer is right if `observe` sees the same in it as in the solution, on every case."""

    solution: Answer
    draw: Callable[[Rng], Case]
    hint: str
    observe: Observe

    @property
    def source(self) -> str:
        """The solution as a learner can paste it: without its decorator and its annotations."""
        source = textwrap.dedent(inspect.getsource(self.solution))
        (function,) = ast.parse(source).body
        assert isinstance(function, ast.FunctionDef)
        head = f"def {function.name}({', '.join(a.arg for a in function.args.args)}):"
        return "\n".join([head, *source.splitlines()[function.body[0].lineno - 1 :]])

    @property
    def example(self) -> Case:
        """The case that an unanswered exercise shows. A kernel or stride of 1 would show little."""
        rng = np.random.default_rng(0)
        return min(sorted((self.draw(rng) for _ in range(12)), key=_ones)[:3], key=_size)

    @property
    def cases(self) -> list[Case]:
        """The smallest first, so that the first to fail can be checked by hand."""
        drawn = (self.draw(np.random.default_rng(seed)) for seed in range(1, _CASES + 1))
        return sorted(drawn, key=_size)


EXERCISES: dict[str, Exercise] = {}


def exercise(
    cases: Callable[[Rng], Case], hint: str, observe: Observe = result_of
) -> Callable[[Solution], Solution]:
    """Make the decorated solution an exercise, which `check` finds by the function's name.

    `cases` draws the arguments of one call from a NumPy generator, as {name: value}.
    `observe(answer, case)` says what is compared, as {title: array or text}.
    """

    def register(solution: Solution) -> Solution:
        EXERCISES[solution.__name__] = Exercise(solution, cases, hint, observe)
        return solution

    return register


def between(rng: Rng, low: int, high: int) -> int:
    return int(rng.integers(low, high + 1))


def pair(rng: Rng, most: int) -> Pair:
    return between(rng, 0, most), between(rng, 0, most)


def digits(rng: Rng, *shape: int) -> Array:
    """Floats from 1 to 9: no zero hides a cell, and sums of their products are exact."""
    return rng.integers(1, 10, shape).astype("float64")


def distinct(rng: Rng, *shape: int) -> Array:
    """1, 2, 3, ... in any order, so that each cell can be recognised after a move."""
    return 1 + rng.permutation(math.prod(shape)).reshape(shape)


def signed(rng: Rng, *shape: int) -> Array:
    return rng.choice([-3.0, -2.0, -1.0, 1.0, 2.0, 3.0], shape)
