"""A user's own input data, from .npy and .npz files."""

import math
import zipfile
import zlib
from collections.abc import Sequence
from typing import IO

import numpy as np

from convlab.core.tensors import Array, format_shape
from convlab.support.errors import FormatError
from convlab.support.limits import limits
from convlab.support.paths import StrPath, user_path


def load_inputs(path: StrPath, names: Sequence[str]) -> dict[str, Array]:
    """Arrays for a model whose inputs are `names`.

    The arrays of an .npz file keep their names; unnamed ones, and that of an .npy file, go to the
    inputs in order. Nothing is ever unpickled.
    """
    file = user_path(path)
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                arrays = {
                    member.removesuffix(".npy"): _read(archive.open(member), f"{file}: {member}")
                    for member in archive.namelist()
                }
        else:
            arrays = {"arr_0": _read(file.open("rb"), str(file))}
    except OSError as error:
        raise FormatError(f"{file}: {error.strerror or error}") from error
    except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise FormatError(f"{file}: expected NumPy's .npy or .npz format; {error}") from error
    unnamed = [f"arr_{number}" for number in range(len(arrays))]
    if set(arrays) != set(unnamed) and len(arrays) * len(names) != 1:
        return arrays
    if len(arrays) != len(names):
        raise FormatError(
            f"{file}: expected an array for each of the inputs {list(names)}, found {len(arrays)};"
            " save them by name with numpy.savez"
        )
    return dict(zip(names, arrays.values()))


def _read(stream: IO[bytes], where: str) -> Array:
    """Check the header first, since NumPy allocates whatever it declares."""
    npy = np.lib.format
    with stream:
        old = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
        if dtype.kind not in "biuf":
            raise FormatError(f"{where}: expected numbers, found {dtype} data")
        size = math.prod(shape) * dtype.itemsize
        limits.enforce("tensor_bytes", size, f"{where} ({format_shape(shape)})")
        stream.seek(0)
        array = npy.read_array(stream, allow_pickle=False)
    return np.asarray(array, dtype.newbyteorder("="))
