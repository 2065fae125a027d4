"""The kinds of layer in a chain: their settings, and the nodes that each adds."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from convlab.core.builder import Builder
from convlab.core.tensors import Array, Shape

MODES = ("SAME", "VALID", "causal")
_KEYS = itertools.count()


@dataclass(frozen=True)
class Field:
    """A choice, a number, or (if the default is a tuple) a number for each spatial axis.

    A field that `follows` is derived from the rest of the chain until its layer is unlocked.
    """

    name: str
    label: str
    default: Any
    choices: tuple[str, ...] = ()
    least: int = 1
    most: int = 64
    follows: bool = False

    @property
    def per_axis(self) -> bool:
        return isinstance(self.default, tuple)


@dataclass(frozen=True)
class Kind:
    label: str
    add: Callable[[Builder, str, Layer], str]
    fields: tuple[Field, ...] = ()

    def field(self, name: str) -> Field:
        return next(entry for entry in self.fields if entry.name == name)


@dataclass(frozen=True)
class Layer:
    """`settings` holds what was typed, valid or not; a setting that is missing has its default.

    `weights` are kept for as long as their shape fits. `key` stays the same through edits and
    moves, so that a control means this layer wherever it has gone.
    """

    kind: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    unlocked: bool = False
    weights: Array | None = field(default=None, compare=False)
    key: int = field(default_factory=_KEYS.__next__, compare=False)

    def __getitem__(self, name: str) -> Any:
        return self.settings.get(name, KINDS[self.kind].field(name).default)

    def but(self, **settings: Any) -> Layer:
        return replace(self, settings={**self.settings, **settings})

    def locked(self) -> Layer:
        """With its following fields left to the chain, and nothing typed into them."""
        following = {entry.name for entry in KINDS[self.kind].fields if entry.follows}
        kept = {name: value for name, value in self.settings.items() if name not in following}
        return replace(self, settings=kept, unlocked=False)

    def axes(self, name: str, rank: int) -> tuple[int, ...]:
        """A per-axis setting for this many axes; further axes repeat the last one."""
        values = tuple(self[name]) or KINDS[self.kind].field(name).default
        return (values + values[-1:] * rank)[:rank]

    def fitted(self, rank: int) -> Layer:
        names = [entry.name for entry in KINDS[self.kind].fields if entry.per_axis]
        return self.but(**{name: self.axes(name, rank) for name in names})

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(zip(self["front"], self["back"]))


def input_layer(shape: Shape) -> Layer:
    batch = str(shape[0]) if isinstance(shape[0], int) else "free"
    settings = {"rank": f"{len(shape) - 2}-D", "size": shape[1:-1], "channels": shape[-1]}
    return Layer("input", {**settings, "batch": batch})


def _input(b: Builder, _: str, layer: Layer) -> str:
    batch = None if layer["batch"] == "free" else int(layer["batch"])
    return b.input((batch, *layer["size"], layer["channels"]))


def _conv(b: Builder, x: str, layer: Layer) -> str:
    window = {name: layer[name] for name in ("kernel", "stride", "dilation", "padding", "filters")}
    return b.conv(
        x, depthwise=layer.kind == "depthwise", transposed=layer.kind == "transposed", **window
    )


def _per_channel(b: Builder, x: str, name: str) -> str:
    return b.weights([size for size in b.shape(x)[-1:] if isinstance(size, int)], name=name)


def _amounts(label: str, back: int = 0, follows: bool = False) -> tuple[Field, ...]:
    return (
        Field("front", f"{label} front", (0,), least=0, follows=follows),
        Field("back", f"{label} back", (back,), least=0, follows=follows),
    )


_WINDOW = (
    Field("kernel", "kernel", (3,), most=16),
    Field("stride", "stride", (1,), most=16),
    Field("dilation", "dilation", (1,), most=16),
    Field("padding", "padding", "VALID", MODES),
)
_AXIS = Field("axis", "axis", 1, most=4)
# A menu, not all there are: two clamps, two curves that keep 0, and one that does not.
_ACTIVATIONS = ("Relu", "Relu6", "Elu", "Tanh", "Sigmoid")

KINDS = {
    "input": Kind(
        "Input",
        _input,
        (
            Field("rank", "axes", "2-D", ("1-D", "2-D", "3-D")),
            Field("size", "size", (6,), most=512),
            Field("channels", "channels", 1),
            Field("batch", "batch", "1", ("1", "2", "3", "4", "free")),
        ),
    ),
    "space_to_batch": Kind(
        "SpaceToBatchND",
        lambda b, x, layer: b.space_to_batch(x, layer["block"], layer.pairs),
        (
            Field("block", "block", (2,), most=16),
            Field("mode", "padding", "SAME", MODES),
            *_amounts("pad", follows=True),
        ),
    ),
    "expand_dims": Kind("ExpandDims", lambda b, x, s: b.expand_dims(x, s["axis"]), (_AXIS,)),
    "conv": Kind("Convolution", _conv, (*_WINDOW, Field("filters", "filters", 1))),
    "depthwise": Kind(
        "Depthwise convolution", _conv, (*_WINDOW, Field("filters", "multiplier", 1))
    ),
    "transposed": Kind(
        "Transposed convolution",
        _conv,
        (
            _WINDOW[0],
            replace(_WINDOW[1], default=(2,)),
            _WINDOW[2],
            replace(_WINDOW[3], default="SAME"),
            Field("filters", "filters", 1),
        ),
    ),
    "squeeze": Kind("Squeeze", lambda b, x, layer: b.squeeze(x, layer["axis"]), (_AXIS,)),
    "pad": Kind("Pad", lambda b, x, layer: b.pad(x, layer.pairs), _amounts("pad", back=1)),
    "batch_to_space": Kind(
        "BatchToSpaceND",
        lambda b, x, layer: b.batch_to_space(x, layer["block"], layer.pairs),
        (Field("block", "block", (2,), most=16, follows=True), *_amounts("crop", follows=True)),
    ),
    "bias_add": Kind("BiasAdd", lambda b, x, _: b.bias_add(x)),
    "activation": Kind(
        "Activation",
        lambda b, x, layer: b.op(layer["function"], x),
        (Field("function", "function", "Relu", _ACTIVATIONS),),
    ),
    "mul": Kind("Mul", lambda b, x, _: b.mul(x, _per_channel(b, x, "mul/factor"))),
    "add": Kind("Add", lambda b, x, _: b.add(x, _per_channel(b, x, "add/addend"))),
}
