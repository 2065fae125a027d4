"""LiteRT's interpreter, as the independent judge and the stopwatch of a .tflite file."""

from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from convlab.core.execute import checked_feeds
from convlab.core.samples import sample_inputs
from convlab.core.tensors import Array
from convlab.draw.layout import muted_stderr
from convlab.formats import load
from convlab.runtimes import worker
from convlab.runtimes.models import model_for
from convlab.runtimes.runtime import RUNTIMES
from convlab.support.errors import ConvlabError
from convlab.support.paths import StrPath


def litert(path: StrPath, x: npt.ArrayLike, *, xnnpack: bool = True) -> Callable[[], Array]:
    """A function that runs a file on the input `x` in LiteRT, on one thread.

    Without `xnnpack`, LiteRT uses its own built-in kernels and not its default ones.
    """
    RUNTIMES["xnnpack"].require_installed()
    graph = load(path)
    try:
        given = {name: np.asarray(x, graph.type(name).dtype) for name in graph.inputs[:1]}
        feeds = sample_inputs(graph) | checked_feeds(graph, given)
        shapes = {name: array.shape for name, array in feeds.items()}
        model = model_for(graph, RUNTIMES["xnnpack"], shapes, graph.outputs)
        model.run(feeds)
    except ConvlabError as error:
        raise ConvlabError(f"{path}: LiteRT cannot run it on this input: {error}") from error
    # The model has not crashed the worker. It runs here now, as a timing must not include a pipe.
    kernels = "AUTO" if xnnpack else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    with muted_stderr():  # it announces its kernels
        invoke = worker.litert(kernels, model.data, shapes, graph.outputs)
    arrays = list(feeds.values())
    return lambda: np.asarray(invoke(arrays)[0])
