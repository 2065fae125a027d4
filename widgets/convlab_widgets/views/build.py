"""The builder: a card for each layer, and the diagram beside them."""

from collections.abc import Callable
from typing import Any

from convlab.core.tensors import format_shape
from convlab.draw.diagram import Diagram
from convlab.draw.markup import Html, h, join, note, sentence
from convlab_widgets.chain_editor.building import Stage
from convlab_widgets.chain_editor.chain import Chain
from convlab_widgets.chain_editor.fixes import Fix, fixes
from convlab_widgets.chain_editor.layers import KINDS, Field
from convlab_widgets.controls import button, call, labelled, row, select, spinner
from convlab_widgets.data import KIND_NAMES, data_chooser
from convlab_widgets.panes import diagrams, search_focus
from convlab_widgets.registry import action, one_model, view
from convlab_widgets.session import Session, whole_number
from convlab_widgets.settings import Setting
from convlab_widgets.shell import EMPTY, start_from
from convlab_widgets.work import Work

_EDITED = Setting[tuple[int, str] | None]("edited", None)  # a layer's key, and a field
_AXES = {1: ("length",), 2: ("height", "width"), 3: ("depth", "height", "width")}


def _chain(session: Session) -> Chain:
    return session.work.chain or Chain()


def _edited(session: Session, chain: Chain) -> None:
    session.begin(Work.of_chain(chain))


@action
def add_layer(session: Session, kind: str) -> None:
    _edited(session, _chain(session).added(kind))


def _on_layer(session: Session, key: int, edit: Callable[[Chain, int], Chain]) -> None:
    """Edit the layer with this key. A click that was under way when the layer went does nothing."""
    chain = _chain(session)
    for index, layer in enumerate(chain.layers):
        if layer.key == key:
            _edited(session, edit(chain, index))


@action
def remove_layer(session: Session, key: int) -> None:
    _on_layer(session, key, Chain.removed)


@action
def move_layer(session: Session, key: int, by: int) -> None:
    _on_layer(session, key, lambda chain, index: chain.moved(index, index + by))


@action
def toggle_lock(session: Session, key: int) -> None:
    _on_layer(session, key, Chain.lock_toggled)


@action
def set_weights(session: Session, kind: Any) -> None:
    _edited(session, _chain(session).with_new_weights(kind))


@action
def set_field(session: Session, key: int, name: str, value: Any) -> None:
    value = tuple(value) if isinstance(value, list) else value
    _on_layer(session, key, lambda chain, index: chain.changed(index, name, value))


@action
def set_number(session: Session, key: int, name: str, axis: int | None, typed: str) -> None:
    number = whole_number(typed)
    _on_layer(session, key, lambda chain, index: chain.changed(index, name, number, axis))
    session[_EDITED] = key, name


def _field(key: int, stage: Stage, field: Field) -> Html:
    value, title = stage.layer[field.name], f"{KINDS[stage.layer.kind].label} {field.label}"
    if field.choices:
        act = call(set_field, key, field.name)
        return labelled(field.label, select(title, (*field.choices, value), value, act))

    def box(name: str, number: int, axis: int | None) -> Html:
        act = call(set_number, key, field.name, axis)
        return spinner(name, number, act, min=field.least, max=field.most, title=name)

    if not field.per_axis:
        return labelled(field.label, box(title, value, None))
    axes = _AXES.get(stage.rank) or [f"axis {axis + 1}" for axis in range(stage.rank)]
    boxes = (box(f"{title}, {name}", n, axis) for axis, (name, n) in enumerate(zip(axes, value)))
    return labelled(field.label, boxes)


def _fields(key: int, stage: Stage) -> Html:
    layer, fields = stage.layer, KINDS[stage.layer.kind].fields
    following = [field for field in fields if field.follows]
    hidden = {"mode"} if layer.unlocked else {field.name for field in following}
    controls = [_field(key, stage, field) for field in fields if field.name not in hidden]
    if following:
        words = "paddings" if layer.kind == "space_to_batch" else "crops"
        amounts = " ".join(f"[{front}, {back}]" for front, back in layer.pairs)
        tip = f"Let the {words} follow the chain" if layer.unlocked else f"Set the {words} by hand"
        lock = button("Lock" if layer.unlocked else "Unlock", call(toggle_lock, key), title=tip)
        derived = amounts if layer.kind == "space_to_batch" else f"{words} {amounts}"
        if stage.tensor is None:  # an invalid layer comes first, so they are not known
            derived = f"{words} follow the chain"
        controls.append(join(not layer.unlocked and h("span.cl-note", derived), lock))
    return row(controls)


def _problem(session: Session, chain: Chain) -> Html:
    buttons = []
    for place, name, value in session.cached(_fixes, session.work, session[_EDITED]):
        kind = KINDS[chain.layers[place].kind]
        owner = "" if place == chain.built.broken else f"{kind.label} "
        spelled = ", ".join(map(str, value)) if isinstance(value, tuple) else value
        words = f"Set {owner}{kind.field(name).label} to {spelled}"
        buttons.append(button(words, call(set_field, chain.layers[place].key, name, value)))
    return h("div.cl-message.cl-error", sentence(chain.built.problem), row(buttons), role="alert")


def _fixes(work: Work, edited: tuple[int, str] | None) -> list[Fix]:
    chain = work.chain or Chain()
    places = {layer.key: index for index, layer in enumerate(chain.layers)}
    return fixes(chain, (places[edited[0]], edited[1]) if edited and edited[0] in places else None)


def _tool(sign: str, tip: str, act: str, disabled: bool = False) -> Html:
    return button(sign, act, title=tip, aria_label=tip, disabled=disabled)


def _card(session: Session, chain: Chain, index: int, stage: Stage) -> Html:
    label, invalid = KINDS[stage.layer.kind].label, index == chain.built.broken
    if stage.layer.kind in ("conv", "depthwise", "transposed"):
        label = f"{label} ({stage.rank}-D)"
    key, is_last = chain.layers[index].key, index == len(chain.layers) - 1
    buttons = (
        _tool("↑", f"Move {label} up", call(move_layer, key, -1), index == 1),
        _tool("↓", f"Move {label} down", call(move_layer, key, 1), is_last),
        _tool("✕", f"Remove {label}", call(remove_layer, key)),
    )
    shape = h("span.cl-note", stage.shape and format_shape(stage.shape))
    return h(
        "div.cl-layer" + ".cl-invalid" * invalid,
        h("header", h("b", label), shape, index > 0 and h("span.cl-tools", buttons)),
        _fields(key, stage),
        invalid and _problem(session, chain),
        data_item=f"layer {key}",
    )


def _editor(session: Session, chain: Chain) -> Html:
    cards = (_card(session, chain, *numbered) for numbered in enumerate(chain.built.stages))
    kinds = [(name, kind.label) for name, kind in KINDS.items() if name != "input"]
    adders = (
        button(f"+ {label}", call(add_layer, name), data_repeats=True) for name, label in kinds
    )
    weights = labelled("weights", select("weights", KIND_NAMES, chain.weights, call(set_weights)))
    return h(
        "div", h("div", cards), h("div.cl-row.cl-add", adders), row(data_chooser(session), weights)
    )


@view("Build", 10, one_model)
def build(session: Session) -> Html:
    chain, graph = session.work.chain, session.work.start
    if chain is None:
        why = "The builder edits only a chain of its own layers. Every other tab works on this."
        left = h("div", note(why), h("p", button("Start an empty chain", call(start_from, EMPTY))))
        return h(
            "div.cl-split.cl-wide",
            left,
            diagrams(("Graph", Diagram(session.work.graph, focus=search_focus(session)))),
        )
    broken = chain.built.broken
    unbuilt = [KINDS[layer.kind].label for layer in chain.layers[broken:]] if broken else []
    diagram = Diagram(graph, focus=search_focus(session), unbuilt=unbuilt)
    picture = note("The diagram needs a valid input.")
    if broken != 0:
        picture = diagrams(("Your chain", diagram), sides=("start",))
    return h("div.cl-split.cl-wide", _editor(session, chain), picture)
