"""Small model files to try convlab on.

Each as a frozen GraphDef and as the converter's .tflite:

keras_dilated         three dilated Conv2D layers with batch None, one with batch norm
keras_tcn             a causal temporal convolutional network with batch None
causal_miscompiled    a chain padded in front only, whose .tflite computes something else

strokes.onnx is a classifier from PyTorch, and strokes_ported.tflite its port to Keras with a slip.
"""

from pathlib import Path

from convlab.support.errors import ConvlabError


def sample_models() -> dict[str, Path]:
    files = sorted(Path(__file__).parent.iterdir())
    return {file.name: file for file in files if file.suffix in (".pb", ".tflite", ".onnx")}


def sample_model(name: str = "keras_dilated.pb") -> Path:
    """The path of keras_dilated, keras_tcn or causal_miscompiled, as .pb or .tflite.

    There are also strokes.onnx and strokes_ported.tflite.
    """
    models = sample_models()
    if name not in models:
        raise ConvlabError(f"expected one of the sample models {list(models)}, found {name!r}")
    return models[name]
