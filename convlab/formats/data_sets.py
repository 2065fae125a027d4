"""A user's samples, from an array file, a recording, an image or a folder of images."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from convlab.core.graph import Graph
from convlab.core.tensors import Array, TensorType, format_shape
from convlab.formats.arrays import load_inputs
from convlab.formats.signals import SIGNAL_SUFFIXES, load_signal
from convlab.support.browser import require_desktop
from convlab.support.errors import ConvlabError, FormatError
from convlab.support.limits import limits
from convlab.support.options import option
from convlab.support.paths import StrPath, user_path

Scale: TypeAlias = str | Sequence[float]

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".webp")
_FORMATS = ("BMP", "JPEG", "PNG", "WEBP")  # for some others, Pillow starts another program


def load_data(path: StrPath, graph: Graph, scale: Scale | None = None) -> dict[str, Array]:
    """Samples for a graph's inputs, from a .npy, .npz, .wav or .csv file, or from images.

    Samples lie along the first axis. For images, `scale` is what black and white become, such as
    (0, 1) or "-1..1". A folder's are read in the order of their names, and all are resized to fit
    the input. A recording is cut into windows of the input's length.
    """
    place = user_path(path)
    are_images = place.is_dir() or place.suffix.lower() in IMAGE_SUFFIXES
    if scale is not None and not are_images:
        raise ConvlabError(f"{option('scale')} is for a folder of images or one image, not {place}")
    if not are_images and place.suffix.lower() not in SIGNAL_SUFFIXES:
        return load_inputs(place, graph.inputs)
    if len(graph.inputs) != 1:
        raise ConvlabError(f"{place}: expected a model with one input, found {list(graph.inputs)}")
    name, held = graph.inputs[0], graph.type(graph.inputs[0])
    if not are_images:
        return {name: _as_taken(load_signal(place, held), held)}
    if scale is None:
        raise ConvlabError(
            f"{place}: say with {option('scale')} what black and white become in this model,"
            " such as 0..1, -1..1 or 0..255"
        )
    black, white = _ends(scale)
    values = _pixels(place, held) * np.float32((white - black) / 255) + np.float32(black)
    return {name: _as_taken(values, held)}


def _as_taken(values: Array, held: TensorType) -> Array:
    return values if held.is_float or held.quant else np.rint(values).astype("int32")


def _ends(scale: Scale) -> tuple[float, float]:
    try:
        black, white = map(float, scale.split("..") if isinstance(scale, str) else scale)
    except (TypeError, ValueError):
        black = white = math.nan
    if black == white or not math.isfinite(black + white):
        raise ConvlabError(f"expected {option('scale')} such as 0..1 or -1..1, found {scale!r}")
    return black, white


def _image_files(folder: Path) -> list[Path]:
    files = sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )
    if not files:
        raise FormatError(f"{folder}: expected {', '.join(IMAGE_SUFFIXES)} files, found none")
    return files


def _pixels(place: Path, held: TensorType) -> Array:
    """An image, or all in and below a folder, from 0 to 255, in the layout of an input."""
    shape = held.shape or ()
    axis = next((axis for axis in (3, 1) if len(shape) == 4 and shape[axis] in (1, 3)), None)
    if axis is None:
        raise ConvlabError(f"{place}: expected an input of images in 1 or 3 channels, found {held}")
    files = _image_files(place) if place.is_dir() else [place]
    sizes = [n if isinstance(n, int) else None for n in (shape[1:3] if axis == 3 else shape[2:])]
    mode = "L" if shape[axis] == 1 else "RGB"
    first = _image(files[0], mode, sizes)
    limits.enforce("tensor_bytes", 4 * len(files) * first.size, f"the images in {place}")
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
    require_desktop("Pillow, which reads pictures,")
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
