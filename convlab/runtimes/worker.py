"""The program that runs models, in a process of its own. It starts without importing convlab.

An adapter loads a model and returns a function that runs it. Inputs are given by name with their
shapes. A .tflite file's inputs and outputs go by their order instead, since names may repeat.
"""

import faulthandler
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

Shapes: TypeAlias = Mapping[str, tuple[int, ...]]
Invoke: TypeAlias = Callable[[Sequence[Any]], list[Any]]

_MICRO_ARENA_BYTES = 2**30  # only the part that a model uses is ever touched


def litert(kernels: str, model: bytes, inputs: Shapes, _outputs: Sequence[str]) -> Invoke:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    lite = Interpreter(
        model_content=model,
        num_threads=1,
        experimental_op_resolver_type=OpResolverType[kernels],
        # Otherwise a kernel that works in place can overwrite a tensor that is still needed.
        experimental_preserve_all_tensors=kernels == "BUILTIN_REF",
    )
    sources = lite.get_input_details()
    for source, shape in zip(sources, inputs.values(), strict=True):
        if tuple(source["shape"]) != shape:
            lite.resize_tensor_input(source["index"], shape)
    lite.allocate_tensors()
    results = lite.get_output_details()

    def invoke(arrays: Sequence[Any]) -> list[Any]:
        for source, array in zip(sources, arrays):
            lite.set_tensor(source["index"], array)
        lite.invoke()
        return [lite.get_tensor(result["index"]) for result in results]

    return invoke


def micro(model: bytes, _inputs: Shapes, outputs: Sequence[str]) -> Invoke:
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    interpreter = Interpreter.from_bytes(model, arena_size=_MICRO_ARENA_BYTES)

    def invoke(arrays: Sequence[Any]) -> list[Any]:
        for position, array in enumerate(arrays):
            interpreter.set_input(array, position)
        interpreter.invoke()
        return [interpreter.get_output(position) for position in range(len(outputs))]

    return invoke


def micro_arena(model: bytes, _inputs: Shapes, _outputs: Sequence[str]) -> Invoke:
    """It gives the arena's size, which the interpreter only prints."""
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    interpreter = Interpreter.from_bytes(model, arena_size=_MICRO_ARENA_BYTES)
    with tempfile.TemporaryFile() as printed:
        usual = os.dup(2)
        os.dup2(printed.fileno(), 2)
        try:
            interpreter.print_allocations()
        finally:
            os.dup2(usual, 2)
            os.close(usual)
        printed.seek(0)
        (total,) = re.findall(rb"Arena allocation total (\d+)", printed.read())
    return lambda arrays: [int(total)]


def onnxruntime(model: bytes, inputs: Shapes, outputs: Sequence[str]) -> Invoke:
    from onnxruntime import InferenceSession, SessionOptions

    options = SessionOptions()
    options.enable_mem_reuse = False  # it takes free sizes that are broadcast together to be equal
    session = InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda arrays: list(session.run(list(outputs), dict(zip(inputs, arrays))))


def tensorflow(model: bytes, inputs: Shapes, outputs: Sequence[str]) -> Invoke:
    import tensorflow as tf

    from convlab.runtimes.side_effects import pure_part

    definition = pure_part(tf.compat.v1.GraphDef.FromString(model), [*inputs, *outputs])
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(definition, name="")

    def tensors(names: Sequence[str] | Shapes) -> list[Any]:
        return [graph.get_tensor_by_name(name if ":" in name else f"{name}:0") for name in names]

    def invoke(arrays: Sequence[Any]) -> list[Any]:
        with tf.compat.v1.Session(graph=graph) as session:
            return list(session.run(tensors(outputs), dict(zip(tensors(inputs), arrays))))

    return invoke


ADAPTERS: dict[str, Callable[[bytes, Shapes, Sequence[str]], Invoke]] = {
    "litert": partial(litert, "BUILTIN_REF"),
    "xnnpack": partial(litert, "AUTO"),
    "micro": micro,
    "micro_arena": micro_arena,
    "onnxruntime": onnxruntime,
    "tensorflow": tensorflow,
}


def _answer(name: str, arrays: Sequence[Any] | None, *model: Any) -> tuple[str, Any]:
    """Without arrays, the model is only loaded."""
    try:
        invoke = ADAPTERS[name](*model)
        return "done", [] if arrays is None else invoke(arrays)
    except (ImportError, PermissionError) as error:
        return "unavailable", str(error)
    except Exception as error:  # each runtime has classes of its own
        return "failed", str(error) or type(error).__name__


def serve() -> None:
    """Answer pickled requests from standard input until it ends."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a runtime prints must not get among the answers
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        seconds, *request = pickle.load(sys.stdin.buffer)
        # This watchdog also ends native code that never returns, and outlives the parent.
        faulthandler.dump_traceback_later(seconds, exit=True)
        answer = _answer(*request)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    serve()
