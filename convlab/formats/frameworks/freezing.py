"""Keras models and SavedModels as frozen GraphDefs, with the ops that the TFLite converter sees.

Run as a program, it freezes the file that a request on its standard input names.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from convlab.core.tensors import Shapes
from convlab.formats.containers.graphdef.wiring import OUTPUT_MARK
from convlab.support.errors import ConvlabError, FormatError

_ASSIGNMENTS = ("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp")
# Keras 2 saved these settings with these layers, which never used them, and Keras 3 rejects them.
_KERNEL_SETTINGS = ("groups", "kernel_initializer", "kernel_regularizer", "kernel_constraint")
_KERAS_2 = {
    **{f"{kind}Conv{n}D": _KERNEL_SETTINGS for kind in ("Depthwise", "Separable") for n in (1, 2)},
    **{f"Conv{n}DTranspose": ("groups",) for n in (1, 2, 3)},
}
_SAFE_SINCE = (3, 12)  # earlier releases of Keras ran code from some files in spite of safe mode


def freeze_keras(model: Any, shapes: Shapes) -> bytes:
    """Inputs keep their names. Outputs have those of the converter's signature."""
    structure = _input_specs(model, shapes)
    specs = tf.nest.flatten(structure)

    def call(*inputs: Any) -> Any:
        results = model(tf.nest.pack_sequence_as(structure, inputs), training=False)
        flat = tf.nest.flatten(results)
        keyed = isinstance(results, Mapping) and len(results) == len(flat)
        names[:] = sorted(results) if keyed else (f"output_{n}" for n in range(len(flat)))
        return flat

    names: list[str] = []
    traced = tf.function(call).get_concrete_function(*specs)
    return _frozen(traced, [spec.name for spec in specs], names)


def _input_specs(model: Any, shapes: Shapes) -> Any:
    """What the model is called with: a TensorSpec, or a list or a dictionary of them."""
    try:
        inputs = model.input if hasattr(model, "input") else model.inputs
    except (AttributeError, ValueError):  # a subclass, or a Sequential that was never built
        inputs = None
    if inputs is None:
        if not shapes:
            raise FormatError(
                'this model states no inputs; give them, as in shapes={"x": (1, 64, 64, 3)}'
            )
        inputs = [tf.TensorSpec(shape, name=name) for name, shape in shapes.items()]
    # Keras makes up names that differ from run to run, so the only input takes any.
    only = next(iter(shapes)) if len(shapes) == len(tf.nest.flatten(inputs)) == 1 else None

    def spec(x: Any) -> Any:
        name = only or x.name.removesuffix(":0")
        return tf.TensorSpec(shapes.get(name, x.shape), x.dtype, name)

    specs = tf.nest.map_structure(spec, inputs)
    return specs[0] if isinstance(specs, list) and len(specs) == 1 else specs


def _freeze_keras_file(path: str, shapes: Shapes) -> bytes:
    import keras

    if tuple(map(int, keras.__version__.split(".")[:2])) < _SAFE_SINCE:
        raise FormatError(
            f"Keras {keras.__version__} may run code from a file; get a safe release with:"
            " pip install --upgrade keras"
        )
    layers = {name: _ignoring(getattr(keras.layers, name), keys) for name, keys in _KERAS_2.items()}
    lenient = layers if path.endswith(".h5") else None
    model = keras.saving.load_model(path, lenient, compile=False, safe_mode=True)
    return freeze_keras(model, shapes)


def _ignoring(layer: Any, keys: Sequence[str]) -> type:
    def from_config(_: type, config: Mapping[str, Any]) -> Any:
        return layer.from_config({key: config[key] for key in config if key not in keys})

    return type(layer.__name__, (layer,), {"from_config": classmethod(from_config)})


def _freeze_saved_model(path: str, key: str | None) -> bytes:
    loaded = tf.saved_model.load(path)  # it owns the variables, and so must outlive the freezing
    keys = list(loaded.signatures)
    key = key or ("serving_default" if len(keys) != 1 else keys[0])
    if key not in keys:
        raise FormatError(f"no signature is named {key!r}; there are {keys}")
    function = loaded.signatures[key]
    inputs = sorted(function.structured_input_signature[1])
    return _frozen(function, inputs, sorted(function.structured_outputs))


def _frozen(function: Any, inputs: Sequence[str], outputs: Sequence[str]) -> bytes:
    """Loops stay single nodes, since convlab's graphs have no cycles."""
    traced = function.graph.as_graph_def()
    bodies = (traced.node, *(called.node_def for called in traced.library.function))
    if changing := [node.name for body in bodies for node in body if node.op in _ASSIGNMENTS]:
        raise FormatError(
            f"{changing[0]!r} changes a variable as the model runs, so the model cannot be frozen;"
            " open its .tflite, in which convlab carries the state along"
        )
    frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)
    definition = frozen.graph.as_graph_def(add_shapes=True)
    nodes = {node.name: node for node in definition.node}
    for place, tensor in enumerate(frozen.outputs):
        nodes[tensor.op.name].attr[OUTPUT_MARK].list.i.extend([tensor.value_index, place])
    renamed: dict[str, str] = {}
    for tensor, name in (*zip(frozen.inputs, inputs), *zip(frozen.outputs, outputs)):
        free = name not in nodes and name not in renamed.values() and ":" not in name
        if free and tensor.op.name not in renamed and len(tensor.op.outputs) == 1:
            renamed[tensor.op.name] = name
    for node in definition.node:
        node.name = renamed.get(node.name, node.name)
        node.input[:] = [renamed.get(name, name) for name in node.input]
    return bytes(definition.SerializeToString())


def _main(path: str, shapes: Shapes, function: str | None, out: str, most_bytes: int) -> None:
    """Writes the GraphDef to `out`, or else says what went wrong in a file beside it."""
    with suppress(
        ImportError, OSError, ValueError
    ):  # a few bytes can ask for any number of weights
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))
    try:
        is_folder = Path(path).is_dir()
        data = (
            _freeze_saved_model(path, function) if is_folder else _freeze_keras_file(path, shapes)
        )
        Path(out).write_bytes(data)
    except Exception as error:  # the frameworks raise all kinds
        cause: BaseException = error
        while not isinstance(cause, ConvlabError) and cause.__context__:
            cause = cause.__context__  # Keras wraps the reason in a dump of the whole model
        report = {"ours": isinstance(cause, ConvlabError), "text": str(cause) or repr(cause)}
        Path(out).with_suffix(".json").write_text(json.dumps(report))


if __name__ == "__main__":
    _main(**json.load(sys.stdin))
