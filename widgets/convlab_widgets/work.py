"""What the user has made so far: an input and steps. Everything else is derived from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from convlab.core.graph import Graph
from convlab.formats import load
from convlab.gallery import EXAMPLES, example
from convlab.rewrite import Fault, Step, Trace
from convlab_widgets.chain_editor.chain import Chain
from convlab_widgets.chain_editor.reading import read_chain


@dataclass(frozen=True, eq=False)
class Work:
    """The steps from `cursor` on are undone, and can be done again."""

    title: str
    start: Graph
    steps: tuple[Step, ...] = ()
    cursor: int = 0
    chain: Chain | None = None
    source: Path | None = None  # the file that `start` was read from
    other: Graph | None = None  # a second model, to compare with `start`
    other_source: Path | None = None
    featured: tuple[str, ...] = ()  # opt-in rules that an example is there to show
    stopped: str = ""  # why "Run all" ended, and the faults that it met
    faults: tuple[Fault, ...] = ()

    @staticmethod
    def of_example(name: str) -> Work:
        graph = example(name)
        return Work(name, graph, chain=read_chain(graph), featured=EXAMPLES[name].rules)

    @staticmethod
    def of_file(path: Path) -> Work:
        return Work(path.name, load(path), source=path)

    @staticmethod
    def of_chain(chain: Chain) -> Work:
        """An invalid chain stands for its valid beginning."""
        graph = chain.built.graph or Chain().built.graph
        assert graph is not None
        return Work("your chain", graph, chain=chain)

    def against(self, second: Work) -> Work:
        """This work's start beside another's."""
        names = (self.source, "first"), (second.source, "second")
        title = " against ".join(source.name if source else name for source, name in names)
        return Work(
            title, self.start, source=self.source, other=second.start, other_source=second.source
        )

    @property
    def broken(self) -> bool:
        return self.chain is not None and self.chain.built.broken is not None

    @property
    def step(self) -> Step | None:
        """The step that led to the current graph."""
        return self.steps[self.cursor - 1] if self.cursor else None

    @property
    def graph(self) -> Graph:
        return self.other or (self.step.after if self.step else self.start)

    @property
    def at_end(self) -> bool:
        return self.cursor == len(self.steps)

    @property
    def trace(self) -> Trace:
        ending = (self.stopped, self.faults) if self.at_end else ("", ())
        return Trace(self.start, self.steps[: self.cursor], *ending)

    def at(self, cursor: int) -> Work:
        return replace(self, cursor=min(max(cursor, 0), len(self.steps)))

    def then(self, steps: Sequence[Step], stopped: str = "", faults: Sequence[Fault] = ()) -> Work:
        """With these steps in place of the undone ones."""
        done = (*self.steps[: self.cursor], *steps)
        return replace(self, steps=done, cursor=len(done), stopped=stopped, faults=tuple(faults))
