"""A live torch.nn.Module as ONNX, with its batch norms still there to be folded."""

import inspect
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from convlab.core.tensors import Shapes
from convlab.support.errors import ConvlabWarning, FormatError
from convlab.support.limits import limits

_FreeAxes = dict[str, dict[int, str]]  # for each input, a name for each free axis
_OPSET = 20  # the first with Gelu, and the last that the tracing exporter has
_TRACED_BATCH, _TRACED_SIZE = 2, 64  # stand in for free sizes; a 1 would be taken for a constant


def export_module(module: Any, shapes: Shapes) -> bytes:
    """The module's inference on inputs of these shapes: its arguments, by name or in order."""
    if not shapes:
        raise FormatError(
            'a module states no inputs; give them, as in shapes={"x": (1, 3, 64, 64)}'
        )
    weights = list(module.state_dict().values())
    limits.enforce("file_bytes", sum(getattr(w, "nbytes", 0) for w in weights), "its weights")
    floats = (w for w in weights if torch.is_tensor(w) and w.is_floating_point())
    like = next(floats, torch.zeros(()))
    names = _in_order(module, list(shapes))
    inputs = tuple(_example(name, shapes[name], like) for name in names)
    free = {n: {a: f"{n}_{a}" for a, size in enumerate(shapes[n]) if size is None} for n in names}
    with _evaluating(module), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with torch.no_grad():  # an error in the shapes is the module's to explain
            outputs = [f"output_{number}" for number in range(_count_tensors(module(*inputs)))]
        try:
            data = _traced(module, inputs, free, outputs)
        except Exception:  # PyTorch is retiring that exporter, and it lacks the newer ops
            if find_spec("onnxscript") is None:
                raise
            caught.clear()
            data = _captured(module, inputs, free, outputs)
    _warn_of_fixed_values(caught)
    return data


def _warn_of_fixed_values(caught: Sequence[warnings.WarningMessage]) -> None:
    """PyTorch's own layers read sizes only to check them."""
    own = Path(torch.__file__).parent
    places = {
        f"{warning.filename}:{warning.lineno}"
        for warning in caught
        if warning.category is torch.jit.TracerWarning and own not in Path(warning.filename).parents
    }
    if places:
        message = (
            f"the module turns a tensor into a Python value at {', '.join(sorted(places))};"
            " the graph has only what it did for one input of the shapes given"
        )
        warnings.warn(message, ConvlabWarning, stacklevel=2)


def _in_order(module: Any, names: list[str]) -> list[str]:
    try:
        arguments = list(inspect.signature(module.forward).parameters)[: len(names)]
    except ValueError:  # compiled, as in TorchScript
        return names
    return arguments if set(arguments) == set(names) else names


def _count_tensors(results: Any) -> int:
    if isinstance(results, Mapping):
        results = list(results.values())
    if isinstance(results, list | tuple):
        return sum(map(_count_tensors, results))
    return int(torch.is_tensor(results))


def _example(name: str, shape: Sequence[int | None], like: Any) -> Any:
    sizes = [
        size if size is not None else _TRACED_SIZE if axis else _TRACED_BATCH
        for axis, size in enumerate(shape)
    ]
    limits.enforce(
        "tensor_bytes", torch.Size(sizes).numel() * like.element_size(), f"input {name!r}"
    )
    return torch.randn(sizes, generator=torch.Generator().manual_seed(0)).to(like)


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Each part gets its own mode back, since some may be frozen while others train."""
    modes = {part: part.training for part in module.modules()}
    try:
        for part in modes:
            part.training = False
        yield
    finally:
        for part, training in modes.items():
            part.training = training


def _traced(module: Any, inputs: tuple[Any, ...], free: _FreeAxes, outputs: list[str]) -> bytes:
    """This exporter names each node after its place in the module, and is the quicker one."""
    file: Any = io.BytesIO()
    torch.onnx.export(
        module,
        inputs,
        file,
        input_names=list(free),
        output_names=outputs,
        dynamic_axes=free,
        opset_version=_OPSET,
        training=torch.onnx.TrainingMode.PRESERVE,  # with EVAL it would fold the batch norms
        dynamo=False,
    )
    return bytes(file.getvalue())


def _captured(module: Any, inputs: tuple[Any, ...], free: _FreeAxes, outputs: list[str]) -> bytes:
    program: Any = torch.onnx.export(
        module,
        inputs,
        input_names=list(free),
        output_names=outputs,
        dynamic_shapes=tuple(free.values()) if any(free.values()) else None,
        optimize=False,
        verbose=False,
        dynamo=True,
    )
    return bytes(program.model_proto.SerializeToString())
