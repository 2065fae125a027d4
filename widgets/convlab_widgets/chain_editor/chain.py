"""A chain of layers and the edits on it. An edit never fails and never drops a setting."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from convlab.core.samples import DataKind
from convlab.core.tensors import format_shape
from convlab.support.errors import ConvlabError
from convlab_widgets.chain_editor.building import Built, build
from convlab_widgets.chain_editor.layers import KINDS, Layer, input_layer


@dataclass(frozen=True)
class Chain:
    """The first layer is the input."""

    layers: tuple[Layer, ...] = (Layer("input"),)
    weights: DataKind = "integers"

    @staticmethod
    def classic(shape: Sequence[int]) -> Chain:
        """The plain chain with its bias, on an input of this shape."""
        if not 3 <= len(shape) <= 5:
            found = format_shape(shape)
            raise ConvlabError(f"expected batch, 1 to 3 spatial axes and channels, found {found}")
        kinds = ("space_to_batch", "conv", "batch_to_space", "bias_add")
        return Chain((input_layer(tuple(shape)), *map(Layer, kinds)))

    @cached_property
    def built(self) -> Built:
        return build(self.layers, self.weights)

    @cached_property
    def with_weights(self) -> tuple[Layer, ...]:
        """The layers with their present weights, which an edit leaves alone."""
        pairs = zip(self.layers, self.built.stages)
        return tuple(replace(layer, weights=stage.layer.weights) for layer, stage in pairs)

    def _spliced(self, start: int, stop: int, *layers: Layer) -> Chain:
        return replace(
            self, layers=(*self.with_weights[:start], *layers, *self.with_weights[stop:])
        )

    def with_new_weights(self, weights: DataKind) -> Chain:
        return Chain(tuple(replace(layer, weights=None) for layer in self.layers), weights)

    def added(self, kind: str) -> Chain:
        """With a layer at the end. A new kernel is no larger than its input."""
        layer, shape = Layer(kind), self.built.stages[-1].shape
        if kind in ("conv", "depthwise") and shape:
            layer = layer.but(kernel=tuple(1 if size == 1 else 3 for size in shape[1:-1]))
        elif kind == "squeeze" and shape and 1 in shape[1:-1]:
            layer = layer.but(axis=shape.index(1, 1))
        return replace(self, layers=(*self.with_weights, layer))

    def removed(self, index: int) -> Chain:
        return self._spliced(index, index + 1) if index else self

    def moved(self, index: int, to: int) -> Chain:
        if not (0 < index < len(self.layers) and 0 < to < len(self.layers)):
            return self
        layers = list(self.with_weights)
        layers.insert(to, layers.pop(index))
        return replace(self, layers=tuple(layers))

    def changed(self, index: int, name: str, value: Any, axis: int | None = None) -> Chain:
        """With one setting changed, on one axis if that is given."""
        layer = self.with_weights[index]
        if axis is not None:
            values = list(layer.axes(name, max(self.built.stages[index].rank, len(layer[name]))))
            values[axis] = value
            value = tuple(values)
        return self._spliced(index, index + 1, layer.but(**{name: value}))

    def lock_toggled(self, index: int) -> Chain:
        """With a layer's following fields unlocked, or locked again.

        Unlocking brings back what was typed before, and else keeps the present values.
        """
        layer = self.with_weights[index]
        derived = self._spliced(index, index + 1, layer.locked())
        if not layer.unlocked:
            settings = derived._following(index) | dict(layer.settings)
            return self._spliced(index, index + 1, replace(layer, settings=settings, unlocked=True))
        if self._following(index) == derived._following(index):
            return derived
        return self._spliced(index, index + 1, replace(layer, unlocked=False))

    def _following(self, index: int) -> dict[str, Any]:
        shown = self.built.stages[index].layer
        return {f.name: shown[f.name] for f in KINDS[shown.kind].fields if f.follows}
