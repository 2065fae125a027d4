"""Models that are objects in the user's Python. Their framework is imported already."""

from convlab.core.tensors import Shapes
from convlab.formats.frameworks.tensorflow_models import brief, freeze_live_keras
from convlab.support.errors import ConvlabError, FormatError

# The base class of each framework's models. Keras comes first, as its models can be PyTorch's too.
_BASES = {
    ("keras", "Layer"): "Keras",
    ("tf_keras", "Layer"): "Keras",
    ("torch", "Module"): "PyTorch",
}


def framework_of(model: object) -> str | None:
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in type(model).__mro__}
    return next((framework for base, framework in _BASES.items() if base in bases), None)


def exported(model: object, shapes: Shapes) -> tuple[bytes, str]:
    """The bytes of a file that holds the model, and that file's suffix."""
    if (framework := framework_of(model)) is None:
        raise FormatError(
            "expected a path, a Keras model or a torch.nn.Module."
            + " Put these weights into their module with load_state_dict." * isinstance(model, dict)
        )
    try:
        if framework == "Keras":
            return freeze_live_keras(model, shapes), ".pb"
        from convlab.formats.frameworks.torch_modules import export_module

        return export_module(model, shapes), ".onnx"
    except ConvlabError:
        raise
    except Exception as error:  # the model's own code runs here, and may raise anything
        raise FormatError(f"{framework} cannot export it: {brief(str(error))}") from error
