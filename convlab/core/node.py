"""One operation in a graph."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from convlab.core.tensors import Quantization, TensorType, frozen_array


@dataclass(frozen=True, eq=False)
class Opaque:
    """An op that convlab does not know: its output types, and what its format needs to write it."""

    format: str
    types: tuple[TensorType, ...]
    payload: Any = None
    settings: Any = None  # equal for ops that compute the same; by default the payload must be


@dataclass(frozen=True, eq=False)
class Node:
    """`op` and `attrs` carry TensorFlow's names and meaning; `inputs` and `outputs` are tensors.

    The one output is named after the node unless `outputs` says otherwise. `quant` is the
    quantization of the result, for an op that does not just pass on its input's.
    """

    name: str
    op: str
    inputs: tuple[str, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)
    outputs: tuple[str, ...] = ()
    quant: Quantization | None = None
    opaque: Opaque | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.attrs, MappingProxyType):
            attrs = {key: self._normal_form(key, value) for key, value in self.attrs.items()}
            object.__setattr__(self, "attrs", MappingProxyType(attrs))
        object.__setattr__(self, "inputs", tuple(self.inputs))
        object.__setattr__(self, "outputs", tuple(self.outputs) or (self.name,))

    def _normal_form(self, key: str, value: Any) -> Any:
        """Axes, sizes and flags are Python's numbers and tuples, however a reader found them."""
        if isinstance(value, np.ndarray) and key != "value" and not self.opaque:
            is_setting = value.ndim == 0 or (value.ndim == 1 and value.dtype.kind in "iub")
            return _frozen(value.tolist() if is_setting else value)
        return _frozen(value)

    @property
    def output(self) -> str:
        return self.outputs[0]

    def renamed(self, tensors: Mapping[str, str]) -> Node:
        """This node with tensor names replaced; its own name follows that of its first output."""
        return replace(
            self,
            name=tensors.get(self.output, self.name),
            inputs=tuple(tensors.get(name, name) for name in self.inputs),
            outputs=tuple(tensors.get(name, name) for name in self.outputs),
        )

    def __repr__(self) -> str:
        return f"{', '.join(self.outputs)} = {self.op}({', '.join(self.inputs)})"


def _frozen(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return frozen_array(value)
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    return value.item() if isinstance(value, np.generic) else value
