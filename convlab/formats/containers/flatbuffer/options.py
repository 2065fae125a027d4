"""The schema's tables of options as a foreign op's attributes, and back."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from convlab.formats.containers.flatbuffer.encoding import listed, schema
from convlab.formats.containers.flatbuffer.tensors import DTYPES
from convlab.formats.dialects.litert.table import BUILTINS


def _words(enumeration: Any) -> dict[int, str]:
    return {code: word for word, code in vars(enumeration).items() if word.isupper()}


# The attributes whose numbers stand for words.
_WORDS = {
    **dict.fromkeys(("out_type", "output_type", "quantized_bias_type"), DTYPES),
    "fused_activation_function": _words(schema.ActivationFunctionType),
    "mode": _words(schema.MirrorPadMode),
    "padding": _words(schema.Padding),
    "weights_format": _words(schema.FullyConnectedOptionsWeightsFormat),
}


def default_options(operator: str) -> Any:
    table = BUILTINS[operator].options
    return getattr(schema, f"{table}OptionsT")() if table else None


def _attribute_names(options: Any) -> dict[str, str]:
    """For each field, such as strideH, its attribute, such as stride_h."""
    return {field: re.sub("([A-Z])", r"_\1", field).lower() for field in vars(options)}


def decode_options(operator: str, options: Any) -> dict[str, Any]:
    """A file may leave the options out, or hold those of another operator."""
    default = default_options(operator)
    if default is None:
        return {}
    options, attrs = options if isinstance(options, type(default)) else default, {}
    for field, key in _attribute_names(options).items():
        value = getattr(options, field)
        if value is None or isinstance(value, np.ndarray | list):
            value = tuple(listed(value))
        attrs[key] = _WORDS[key].get(value, value) if key in _WORDS else value
    return attrs


def encode_options(operator: str, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The values of those fields of the operator's options that the attributes give."""
    default, fields = default_options(operator), {}
    for field, key in _attribute_names(default).items() if default else ():
        if key in attrs:
            codes = {word: code for code, word in _WORDS.get(key, {}).items()}
            fields[field] = codes[attrs[key]] if codes else attrs[key]
    return fields
