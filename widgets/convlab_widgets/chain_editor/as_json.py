"""A chain as plain JSON values, and back. What is read is checked, as it may come from anywhere."""

import base64
import math
import re
from typing import Any, get_args

import numpy as np

from convlab.core.samples import DataKind
from convlab.core.tensors import Array
from convlab.support.errors import FormatError
from convlab_widgets.chain_editor.chain import Chain
from convlab_widgets.chain_editor.layers import KINDS, Field, Layer
from convlab_widgets.json_fields import expect, member, one_of

MOST_WEIGHTS = 1 << 16  # of one layer; the text is sent to the browser with each step
_WEIGHTS = "<f4"


def chain_to_json(chain: Chain) -> dict[str, Any]:
    return {"weights": chain.weights, "layers": list(map(_layer_to_json, chain.with_weights))}


def _layer_to_json(layer: Layer) -> dict[str, Any]:
    names = [field.name for field in KINDS[layer.kind].fields]
    # A following field that is left out was never typed. Defaults are written, as they may change.
    typed = [n for n in names if n in layer.settings or not KINDS[layer.kind].field(n).follows]
    entry: dict[str, Any] = {"kind": layer.kind, "settings": {name: layer[name] for name in typed}}
    if layer.unlocked:
        entry["unlocked"] = True
    if layer.weights is not None and layer.weights.size <= MOST_WEIGHTS:
        data = base64.b64encode(layer.weights.astype(_WEIGHTS).tobytes()).decode()
        entry["weights"] = {"shape": layer.weights.shape, "float32": data}
    return entry


def chain_from_json(entry: Any) -> Chain:
    layers = tuple(map(_layer_from_json, member(entry, "layers", list)))
    if [index for index, layer in enumerate(layers) if layer.kind == "input"] != [0]:
        raise FormatError("expected one input layer, as the first of the chain")
    return Chain(layers, one_of(entry, "weights", get_args(DataKind)))


def _layer_from_json(entry: Any) -> Layer:
    kind, given = one_of(entry, "kind", KINDS), member(entry, "settings", dict)
    settings = {f.name: _setting(given, f) for f in KINDS[kind].fields if f.name in given}
    weights = member(entry, "weights", dict, None)
    unlocked = member(entry, "unlocked", bool, False)
    return Layer(kind, settings, unlocked, None if weights is None else _weights(weights))


def _setting(given: dict[str, Any], field: Field) -> Any:
    if field.name == "batch" and re.fullmatch(r"\d{1,9}", member(given, "batch", str)):
        return given["batch"]  # a chain that was read from a graph has any
    if field.choices:
        return one_of(given, field.name, field.choices)
    if field.per_axis:
        return tuple(expect(n, int, repr(field.name)) for n in member(given, field.name, list))
    return member(given, field.name, int)


def _weights(entry: dict[str, Any]) -> Array:
    shape = [expect(size, int, "a size of weights") for size in member(entry, "shape", list)]
    try:
        values = np.frombuffer(base64.b64decode(member(entry, "float32", str)), _WEIGHTS)
        return values.reshape(shape).astype("float32")
    except ValueError:
        raise FormatError(f"expected {math.prod(shape)} weights, as float32 in base64") from None
