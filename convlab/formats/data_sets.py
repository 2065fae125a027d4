"""A user's samples, from an array file or a folder of images."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from convlab.core.graph import Graph
from convlab.core.tensors import Array, TensorType, format_shape
from convlab.formats.arrays import load_inputs
from convlab.support.errors import ConvlabError, FormatError
from convlab.support.limits import limits
from convlab.support.options import option
from convlab.support.paths import StrPath, user_path

Scale: TypeAlias = str | Sequence[float]

_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".webp")
_FORMATS = ("BMP", "JPEG", "PNG", "WEBP")  # for some others, Pillow starts another program


def load_data(path: StrPath, graph: Graph, scale: Scale | None = None) -> dict[str, Array]:
    """Samples for a graph's inputs, from a .npy or .npz file or a folder of images.

    Samples lie along the first axis. For images, `scale` is what black and white become, such as
    (0, 1) or "-1..1". They are read in the order of their names, and resized to fit the input.
    """
    place = user_path(path)
    if not place.is_dir():
        if scale is not None:
            raise ConvlabError(f"{option('scale')} is for a folder of images, but {place} is none")
        return load_inputs(place, graph.inputs)
    if scale is None:
        raise ConvlabError(
            f"{place}: say with {option('scale')} what black and white become in this model,"
            " such as 0..1, -1..1 or 0..255"
        )
    if len(graph.inputs) != 1:
        raise ConvlabError(f"{place}: expected one input for images, found {list(graph.inputs)}")
    (name,), (black, white), held = graph.inputs, _ends(scale), graph.type(graph.inputs[0])
    values = _pixels(place, held) * np.float32((white - black) / 255) + np.float32(black)
    return {name: values if held.is_float or held.quant else np.rint(values).astype("int32")}


def _ends(scale: Scale) -> tuple[float, float]:
    try:
        black, white = map(float, scale.split("..") if isinstance(scale, str) else scale)
    except (TypeError, ValueError):
        black = white = math.nan
    if black == white or not math.isfinite(black + white):
        raise ConvlabError(f"expected {option('scale')} such as 0..1 or -1..1, found {scale!r}")
    return black, white


def _pixels(folder: Path, held: TensorType) -> Array:
    """All images in and below a folder, from 0 to 255, in the layout of an input."""
    shape = held.shape or ()
    axis = next((axis for axis in (3, 1) if len(shape) == 4 and shape[axis] in (1, 3)), None)
    if axis is None:
        raise ConvlabError(
            f"{folder}: expected an input of images in 1 or 3 channels, found {held}"
        )
    files = sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )
    if not files:
        raise FormatError(f"{folder}: expected {', '.join(_SUFFIXES)} files, found none")
    sizes = [n if isinstance(n, int) else None for n in (shape[1:3] if axis == 3 else shape[2:])]
    mode = "L" if shape[axis] == 1 else "RGB"
    first = _image(files[0], mode, sizes)
    limits.enforce("tensor_bytes", 4 * len(files) * first.size, f"the images in {folder}")
    images = [first]
    for file in files[1:]:
        images.append(_image(file, mode, sizes))
        if images[-1].shape != first.shape:
            raise FormatError(
                f"{file} is {format_shape(images[-1].shape)}, but {files[0].name} is"
                f" {format_shape(first.shape)}; give the model a size with {option('shapes')}"
            )
    return np.ascontiguousarray(np.moveaxis(np.stack(images), 3, axis), "float32")


def _image(file: Path, mode: str, sizes: Sequence[int | None]) -> Array:
    """Height × width × channels. A free size stays the image's own."""
    from PIL import Image, ImageOps

    try:
        with Image.open(file, formats=_FORMATS) as opened:
            if opened.mode.startswith("I"):  # converting would clip it to white
                raise FormatError(f"{file}: expected 8 bits for each channel, found 16")
            image = ImageOps.exif_transpose(opened).convert(mode)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise FormatError(f"{file}: expected an image; {error}") from error
    size = sizes[1] or image.width, sizes[0] or image.height
    return np.atleast_3d(np.asarray(image.resize(size, Image.Resampling.BILINEAR)))
