"""The work as a small JSON text: where it starts, its steps, and what is on screen.

It names things and holds no code. Reading it opens no file and runs no rule; `restored` does, and
takes each step afresh. docs/saved-work.md describes the format.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, get_args

from convlab.check.data import Data, by_name
from convlab.core.graph import Graph
from convlab.core.samples import DataKind
from convlab.device.quantizing import calibrate
from convlab.models import sample_model
from convlab.rewrite import Step
from convlab.rewrite.optimizer import apply
from convlab.support.errors import ConvlabError, FormatError
from convlab.support.text import count
from convlab_widgets.chain_editor.as_json import MOST_WEIGHTS, chain_from_json, chain_to_json
from convlab_widgets.json_fields import expect, member, one_of
from convlab_widgets.work import Origin, Work

FORMAT, VERSION = "convlab-work", 1
_ORIGINS = ("example", "sample", "file", "chain", "given")


class SavedStep(NamedTuple):
    rule: str
    site: str
    forced: bool = False
    own_data: bool = False  # a calibration on the user's array, which is not saved


@dataclass(frozen=True)
class SavedWork:
    start: Origin
    other: Origin | None = None
    steps: tuple[SavedStep, ...] = ()
    taken: int = 0  # the further steps wait on the timeline
    view: str = ""
    output: str = ""
    cell: tuple[int, ...] | None = None
    data: str = ""  # a kind of made-up data
    seed: int = 0

    @staticmethod
    def of(work: Work) -> "SavedWork":
        steps = (
            SavedStep(s.rule, s.site, s.forced, bool(s.definition.samples)) for s in work.steps
        )
        return SavedWork(work.origin, work.other_origin, tuple(steps), work.cursor)

    @property
    def summary(self) -> str:
        names = " against ".join(map(_name, filter(None, (self.start, self.other))))
        return f"{names}, with {count(len(self.steps), 'step')}" if self.steps else names


def _name(origin: Origin) -> str:
    if origin.chain:
        return f"a chain of {count(len(origin.chain.layers) - 1, 'layer')}"
    return origin.name or "your graph"


def write(saved: SavedWork) -> str:
    entry = {
        "format": FORMAT,
        "version": VERSION,
        "start": _origin_to_json(saved.start),
        "other": saved.other and _origin_to_json(saved.other),
        "steps": [_without_blanks(step._asdict()) for step in saved.steps],
        "taken": saved.taken,
        "view": saved.view,
        "output": saved.output,
        "cell": saved.cell,
        "data": saved.data,
        "seed": saved.seed,
    }
    return json.dumps(_without_blanks(entry), separators=(",", ":"))


def _origin_to_json(origin: Origin) -> dict[str, Any]:
    return _without_blanks(
        origin._asdict() | {"chain": origin.chain and chain_to_json(origin.chain)}
    )


def _without_blanks(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if value}


def read(text: str) -> SavedWork:
    try:
        entry = json.loads(text)
        one_of(entry, "format", [FORMAT])
        if (version := member(entry, "version", int)) <= VERSION:
            return _from_json(entry)
    except (ValueError, RecursionError, FormatError) as error:
        raise FormatError(f"the saved work is damaged: {error}") from None
    raise FormatError(
        f"the saved work has version {version}, and this convlab reads up to version {VERSION};"
        " upgrade convlab to restore it"
    )


def _from_json(entry: dict[str, Any]) -> SavedWork:
    steps = tuple(map(_step_from_json, member(entry, "steps", list, [])))
    if not 0 <= (taken := member(entry, "taken", int, 0)) <= len(steps):
        raise FormatError(f"expected 0 to {len(steps)} for 'taken', found {taken}")
    if (seed := member(entry, "seed", int, 0)) < 0:
        raise FormatError(f"expected 0 or more for 'seed', found {seed}")
    other, cell = member(entry, "other", dict, None), member(entry, "cell", list, [])
    return SavedWork(
        _origin_from_json(member(entry, "start", dict)),
        None if other is None else _origin_from_json(other),
        steps,
        taken,
        member(entry, "view", str, ""),
        member(entry, "output", str, ""),
        tuple(expect(index, int, "an index of 'cell'") for index in cell) or None,
        one_of(entry, "data", get_args(DataKind)) if "data" in entry else "",
        seed,
    )


def _origin_from_json(entry: dict[str, Any]) -> Origin:
    kind = one_of(entry, "kind", _ORIGINS)
    if kind == "chain":
        return Origin(kind, chain=chain_from_json(member(entry, "chain", dict)))
    return Origin(kind, "" if kind == "given" else member(entry, "name", str))


def _step_from_json(entry: Any) -> SavedStep:
    flags = (member(entry, name, bool, False) for name in ("forced", "own_data"))
    return SavedStep(member(entry, "rule", str), member(entry, "site", str), *flags)


class Restored(NamedTuple):
    work: Work
    obstacle: str = ""  # why a step, and those after it, could not be taken
    caveat: str = ""


def restored(saved: SavedWork, given: Work, data: Data | None) -> Restored:
    """The work, as far as its steps still apply.

    `given` is what the notebook's code opened, and `data` is the user's own.
    """
    first = Work(given.title, given.start, origin=given.origin)
    work = _opened(saved.start, first if given.other else given.at(0).then([]))
    caveat = ""
    if (chain := saved.start.chain) and any(
        kept.weights is None and built.weights is not None
        for kept, built in zip(chain.layers, chain.with_weights)
    ):
        caveat = f"Weights of over {MOST_WEIGHTS:,} values are not saved, and were drawn afresh."
    if saved.other:
        if saved.other.kind == "given" and given.other is None:
            raise ConvlabError("the saved comparison needs its second graph: give it to `explore`")
        second = Work(given.title, given.graph)
        return Restored(work.against(_opened(saved.other, second)), "", caveat)
    for number, step in enumerate(saved.steps, 1):
        try:
            work = work.then([_taken(step, work.require_valid().graph, data)])
        except ConvlabError as error:
            obstacle = f"Step {number}, {step.rule}, cannot be taken: {error}"
            return Restored(work.at(saved.taken), obstacle, caveat)
    return Restored(work.at(saved.taken), "", caveat)


def _opened(origin: Origin, given: Work) -> Work:
    if origin.chain:
        return Work.of_chain(origin.chain)
    if origin.kind == "example":
        return Work.of_example(origin.name)
    if origin.kind == "given":
        return given
    return Work.of_file(sample_model(origin.name) if origin.kind == "sample" else Path(origin.name))


def _taken(step: SavedStep, graph: Graph, data: Data | None) -> Step:
    if not step.own_data:
        return apply(graph, step.rule, step.site, force=step.forced)
    if data is None:
        raise ConvlabError("it ran on your own data; give that again, as `inputs`")
    return calibrate(graph, by_name(data, graph))
