"""The ways to open the workbench, whole or in part."""

from collections.abc import Mapping, Sequence

import numpy as np

from convlab.core.tensors import Shapes
from convlab.formats.frameworks.live import framework_of
from convlab.hunting import Hunt
from convlab.rewrite.optimizer import RuleChoice
from convlab_widgets.chain_editor.chain import Chain
from convlab_widgets.session import DATA, VIEW, Inputs, Session
from convlab_widgets.views.cells import CELL, OUTPUT
from convlab_widgets.work import Model, Subject, Work
from convlab_widgets.workbench import Workbench


def _first_work(inputs: Inputs | None) -> Work:
    """The chain that the builder opens with, at the size of the user's array if there is one."""
    if inputs is None:
        return Work.of_example("classic-5")
    shape = np.shape(next(iter(inputs.values())) if isinstance(inputs, Mapping) else inputs)
    return Work.of_chain(Chain.classic(shape))


def _session(
    subject: Subject | None,
    other: Model | None,
    rules: RuleChoice | None,
    inputs: Inputs | None,
    shapes: Shapes | None = None,
) -> Session:
    theirs = shapes if framework_of(other) else None
    ours = None if theirs and not framework_of(subject) else shapes
    work = _first_work(inputs) if subject is None else Work.of(subject, ours)
    if other is not None:
        first = Work("your graph", work.graph) if work.steps else work
        work = first.against(Work.of(other, theirs))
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
    shapes: Shapes | None = None,
) -> Workbench:
    """Open the workbench: on the builder, on a model, or on the difference between two.

    A model is a graph, a path, the name of an example, a Keras model or a PyTorch module. A step,
    a trace or a hunt opens with its steps taken. `rules` are those of "Step" and "Run all", as for
    `optimize`. `inputs` is an array for the one input, or arrays by name. `shapes` are those of
    `load`, for each live model, or else for the first file.
    """
    return Workbench(_session(subject, other, rules, inputs, shapes))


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
