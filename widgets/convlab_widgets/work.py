"""What the user has made so far: an input and steps. Everything else is derived from it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeAlias

from convlab.core.graph import Graph
from convlab.core.tensors import Shapes
from convlab.formats import load
from convlab.formats.frameworks.live import framework_of
from convlab.formats.source_file import LoadCall, load_call
from convlab.gallery import EXAMPLES, example
from convlab.hunting import Hunt
from convlab.models import sample_models
from convlab.rewrite import Fault, Step, Trace
from convlab.support.errors import ConvlabError
from convlab.support.paths import user_path
from convlab_widgets.chain_editor.chain import Chain
from convlab_widgets.chain_editor.layers import KINDS
from convlab_widgets.chain_editor.reading import read_chain

Model: TypeAlias = Graph | str | os.PathLike[str] | Callable[..., object]  # or a live one
Subject: TypeAlias = Model | Step | Trace | Hunt


class Origin(NamedTuple):
    """How to get a graph again. A "given" one is whatever graph the notebook's code passes."""

    kind: str = "given"  # or "example", "sample", "file" or "chain"
    name: str = ""  # of the example, the sample or the file
    chain: Chain | None = None


_GIVEN = Origin()


@dataclass(frozen=True, eq=False)
class Work:
    """The steps from `cursor` on are undone, and can be done again."""

    title: str
    start: Graph
    steps: tuple[Step, ...] = ()
    cursor: int = 0
    chain: Chain | None = None
    other: Graph | None = None  # a second model, to compare with `start`
    featured: tuple[str, ...] = ()  # opt-in rules that an example is there to show
    stopped: str = ""  # why "Run all" ended, and the faults that it met
    faults: tuple[Fault, ...] = ()
    origin: Origin = _GIVEN
    other_origin: Origin | None = None

    @staticmethod
    def of(subject: Subject, shapes: Shapes | None = None) -> Work:
        is_file = isinstance(subject, str | os.PathLike) and subject not in EXAMPLES
        if framework_of(subject) or (shapes and is_file):
            return Work.of(load(subject, shapes=shapes))
        if shapes:
            raise ConvlabError("`shapes` are for a file, a Keras model or a PyTorch module")
        match subject:
            case Graph() if call := load_call(subject):
                return Work(call.title, subject, chain=read_chain(subject))
            case Graph():
                return Work("your graph", subject, chain=read_chain(subject))
            case str() if subject in EXAMPLES:
                return Work.of_example(subject)
            case str() | os.PathLike():
                return Work.of_file(user_path(subject))
            case Step():
                return Work("your graph", subject.before).then([subject])
            case Trace():
                work = Work("your graph", subject.start)
                return work.then(subject.steps, subject.stopped, subject.faults)
            case Hunt(graph=Graph() as graph):
                work = Work(f"counterexample to {subject.rule}", graph, featured=(subject.rule,))
                return work.then([subject.step]) if subject.step else work
            case Hunt():
                raise ConvlabError(f"the hunt has no counterexample to open. {subject.summary}")
        raise ConvlabError(
            "expected a graph, a path, an example's name, a Keras model, a PyTorch module, a step,"
            f" a trace or a hunt, found a {type(subject).__name__}"
        )

    @staticmethod
    def of_example(name: str) -> Work:
        graph, origin = example(name), Origin("example", name)
        chain, featured = read_chain(graph), EXAMPLES[name].rules
        return Work(name, graph, chain=chain, featured=featured, origin=origin)

    @staticmethod
    def of_file(path: Path) -> Work:
        shipped = sample_models().get(path.name) == path
        origin = Origin("sample", path.name) if shipped else Origin("file", str(path))
        return Work(path.name, load(path), origin=origin)

    @staticmethod
    def of_chain(chain: Chain) -> Work:
        """An invalid chain is drawn as its valid beginning; see `require_valid`."""
        graph = chain.built.graph or Chain().built.graph
        assert graph is not None
        return Work("your chain", graph, chain=chain, origin=Origin("chain", chain=chain))

    def against(self, second: Work) -> Work:
        """This work's start beside another's."""
        self.require_valid()
        names = (self.loaded, "first"), (second.loaded, "second")
        title = " against ".join(call.title if call else name for call, name in names)
        first = Work(title, self.start, origin=self.origin)
        return replace(first, other=second.start, other_origin=second.origin)

    @property
    def loaded(self) -> LoadCall | None:
        """How `start` was loaded, if it is a model from a file or a framework."""
        return load_call(self.start)

    @property
    def source(self) -> Path | None:
        """The file or folder that `start` was read from."""
        return self.loaded.path if self.loaded else None

    @property
    def stem(self) -> str:
        """For the names of the files that are made from it."""
        return Path(self.loaded.title).stem if self.loaded else "chain"

    def require_valid(self) -> Work:
        if self.chain and (broken := self.chain.built.broken) is not None:
            layer = KINDS[self.chain.layers[broken].kind].label
            raise ConvlabError(
                f"the chain is invalid at its {layer}, so it has no graph:"
                f" {self.chain.built.problem}. Mend it under Build"
            )
        return self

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

    @cached_property
    def trace(self) -> Trace:
        ending = (self.stopped, self.faults) if self.at_end else ("", ())
        return Trace(self.start, self.steps[: self.cursor], *ending)

    def at(self, cursor: int) -> Work:
        return replace(self, cursor=min(max(cursor, 0), len(self.steps)))

    def then(self, steps: Sequence[Step], stopped: str = "", faults: Sequence[Fault] = ()) -> Work:
        """With these steps in place of the undone ones."""
        done = (*self.steps[: self.cursor], *steps)
        return replace(self, steps=done, cursor=len(done), stopped=stopped, faults=tuple(faults))
