"""LiteRT's interpreter, as the independent judge and the stopwatch of a .tflite file."""

import os
from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from convlab.core.tensors import Array
from convlab.draw.layout import muted_stderr
from convlab.support.errors import ConvlabError


def litert(
    path: str | os.PathLike[str], x: npt.ArrayLike, *, xnnpack: bool = True
) -> Callable[[], Array]:
    """A function that runs a file on the input `x` in LiteRT, on one thread.

    Without `xnnpack`, LiteRT uses its own built-in kernels and not its default ones.
    """
    try:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType
    except ImportError as error:
        raise ConvlabError(f"this needs LiteRT (ai-edge-litert): {error}") from error

    kernels = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        with muted_stderr():  # it announces its kernels
            lite = Interpreter(
                os.fspath(path), num_threads=1, experimental_op_resolver_type=kernels
            )
            source, result = lite.get_input_details()[0], lite.get_output_details()[0]
            lite.resize_tensor_input(source["index"], np.shape(x), strict=True)
            lite.allocate_tensors()
    except (ValueError, RuntimeError) as error:
        raise ConvlabError(f"{path}: LiteRT cannot run it on this input: {error}") from error
    array = np.asarray(x, source["dtype"])

    def invoke() -> Array:
        lite.set_tensor(source["index"], array)
        lite.invoke()
        return np.asarray(lite.get_tensor(result["index"]))

    return invoke
