"""The table of examples."""

from collections.abc import Callable
from dataclasses import dataclass

from convlab.core.builder import Builder
from convlab.core.graph import Graph
from convlab.support.errors import ConvlabError


@dataclass(frozen=True)
class Example:
    name: str
    description: str
    build: Callable[[Builder], str]
    rules: tuple[str, ...]  # rules beyond the default ones that the example is there to show

    @property
    def graph(self) -> Graph:
        builder = Builder(seed=1, weights="integers")
        output = self.build(builder)
        # An output keeps its name through every rewrite, so it should not be named after its op.
        return Graph([node.renamed({output: "y"}) for node in builder.build().nodes], ["y"])


EXAMPLES: dict[str, Example] = {}


def register(*rules: str) -> Callable[[Callable[[Builder], str]], None]:
    """Add the decorated function to the gallery, under its name and with its docstring."""

    def add(build: Callable[[Builder], str]) -> None:
        name = build.__name__.replace("_", "-")
        EXAMPLES[name] = Example(name, build.__doc__ or "", build, rules)

    return add


def example(name: str = "classic-5") -> Graph:
    """A graph from the gallery."""
    if name not in EXAMPLES:
        raise ConvlabError(f"no example is named {name!r}; there are {', '.join(EXAMPLES)}")
    return EXAMPLES[name].graph


def examples() -> dict[str, str]:
    """The names in the gallery, each with its description."""
    return {name: entry.description for name, entry in EXAMPLES.items()}
