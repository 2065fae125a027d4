"""The ways to open the workbench, whole or in part."""

import os
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from convlab.core.graph import Graph
from convlab.gallery import EXAMPLES
from convlab.hunting import Hunt
from convlab.rewrite import Step, Trace
from convlab.rewrite.optimizer import RuleChoice
from convlab.support.errors import ConvlabError
from convlab.support.paths import user_path
from convlab_widgets.chain_editor.chain import Chain
from convlab_widgets.chain_editor.reading import read_chain
from convlab_widgets.session import DATA, VIEW, Inputs, Session
from convlab_widgets.views.cells import CELL, OUTPUT
from convlab_widgets.work import Work
from convlab_widgets.workbench import Workbench

Model: TypeAlias = Graph | str | os.PathLike[str]
Subject: TypeAlias = Model | Step | Trace | Hunt


def _work(subject: Subject) -> Work:
    match subject:
        case Graph():
            return Work("your graph", subject, chain=read_chain(subject))
        case str() if subject in EXAMPLES:
            return Work.of_example(subject)
        case str() | os.PathLike():
            return Work.of_file(user_path(subject))
        case Step():
            return Work("your graph", subject.before).then([subject])
        case Trace():
            return Work("your graph", subject.start).then(
                subject.steps, subject.stopped, subject.faults
            )
        case Hunt(graph=Graph() as graph):
            work = Work(f"counterexample to {subject.rule}", graph, featured=(subject.rule,))
            return work.then([subject.step]) if subject.step else work
        case Hunt():
            raise ConvlabError(f"the hunt has no counterexample to open. {subject.summary}")
    raise ConvlabError(
        "expected a graph, a path, an example's name, a step, a trace or a hunt,"
        f" found a {type(subject).__name__}"
    )


def _first_work(inputs: Inputs | None) -> Work:
    """The chain that the builder opens with, at the size of the user's array if there is one."""
    if inputs is None:
        return Work.of_example("classic-5")
    shape = np.shape(next(iter(inputs.values())) if isinstance(inputs, Mapping) else inputs)
    return Work.of_chain(Chain.classic(shape))


def _session(
    subject: Subject | None, other: Model | None, rules: RuleChoice | None, inputs: Inputs | None
) -> Session:
    work = _first_work(inputs) if subject is None else _work(subject)
    if other is not None:
        first = Work("your graph", work.graph) if work.steps else work
        work = first.against(_work(other))
    session = Session(work, rules, inputs)
    session[VIEW] = "build" if subject is None else "rewrite"
    if other is not None and inputs is None:
        session[DATA] = "random"
    if isinstance(subject, Hunt) and subject.step and subject.inputs:
        session.use_inputs(subject.inputs if inputs is None else inputs)
        session[VIEW], session[OUTPUT], session[CELL] = "cells", subject.tensor or "", subject.cell
    return session


def explore(
    subject: Subject | None = None,
    other: Model | None = None,
    *,
    rules: RuleChoice | None = None,
    inputs: Inputs | None = None,
) -> Workbench:
    """Open the workbench: on the builder, on a model, or on the difference between two.

    A model is a graph, a path or the name of an example. A step, a trace or a hunt opens with its
    steps taken. `rules` are those of "Step" and "Run all", as for `optimize`. `inputs` is an array
    for the one input, or arrays by name.
    """
    return Workbench(_session(subject, other, rules, inputs))


def builder(subject: Model | None = None, *, inputs: Inputs | None = None) -> Workbench:
    """Only the builder. Its `graph` is the chain as it stands."""
    return Workbench(_session(subject, None, None, inputs), ["build"])


def stepper(subject: Subject, *, rules: RuleChoice | None = None) -> Workbench:
    """Only the timeline, the rewrites and their near misses."""
    return Workbench(_session(subject, None, rules, None), ["rewrite", "why_not"])


def diff(before: Model, after: Model, *, inputs: Inputs | None = None) -> Workbench:
    """Only the difference between two models."""
    return Workbench(_session(before, after, None, inputs), ["difference"])


def follow_cell(
    subject: Subject, cell: Sequence[int] | None = None, *, inputs: Inputs | None = None
) -> Workbench:
    """Only the picture that follows one output cell back, with `cell` pinned."""
    session = _session(subject, None, None, inputs)
    if cell is not None:
        session[CELL] = tuple(map(int, cell))
    return Workbench(session, ["cells"])
