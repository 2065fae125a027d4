"""A user's recording, from a .wav or .csv file, in the shape of a model's input."""

import wave
from pathlib import Path

import numpy as np

from convlab.core.tensors import Array, TensorType
from convlab.support.errors import FormatError
from convlab.support.limits import limits

SIGNAL_SUFFIXES = (".csv", ".wav")


def load_signal(file: Path, held: TensorType) -> Array:
    """Windows of the input's length, along the first axis. Zeros fill up the last one."""
    shape, is_sound = held.shape or (), file.suffix.lower() == ".wav"
    try:
        limits.enforce("file_bytes", file.stat().st_size, str(file))
        steps = _sound(file) if is_sound else _table(file)
    except OSError as error:
        raise FormatError(f"{file}: {error.strerror or error}") from error
    if not steps.size:
        raise FormatError(f"{file}: expected a signal, found no values")
    if is_sound and not (held.is_float or held.quant):
        raise FormatError(f"{file}: a sound runs from −1 to 1, but the input is {held}")
    axes = [axis for axis in range(1, len(shape)) if shape[axis] != 1]
    if len(axes) == 1 and is_sound:
        steps = steps.mean(1, keepdims=True)
    elif len(axes) == 1 and len(steps) == 1:  # all on one line
        steps = steps.T
    channels = steps.shape[1]
    fitting = [axis for axis in axes if shape[axis] == channels] if len(axes) == 2 else []
    if not fitting and (len(axes), channels) != (1, 1):
        found = f"{len(steps):,} steps of {channels}"
        raise FormatError(f"{file}: expected a signal for an input of {held}, found {found}")
    time = next(axis for axis in axes if axis not in fitting[-1:])
    length = size if isinstance(size := shape[time], int) else len(steps)
    windows = np.pad(steps, [(0, -len(steps) % length), (0, 0)]).reshape(-1, length, channels)
    ordered = windows if time == axes[0] else windows.swapaxes(1, 2)
    sizes = dict(zip(axes, ordered.shape[1:]))
    return ordered.reshape(-1, *(sizes.get(axis, 1) for axis in range(1, len(shape))))


def _sound(file: Path) -> Array:
    """Steps × channels, from −1 to 1."""
    try:
        with wave.open(str(file)) as sound:
            width, channels = sound.getsampwidth(), sound.getnchannels()
            data = sound.readframes(sound.getnframes())
    except (wave.Error, EOFError, RuntimeError) as error:
        raise FormatError(f"{file}: expected a WAV file of integer samples; {error}") from error
    whole = len(data) - len(data) % (width * channels)
    digits = np.frombuffer(data, "uint8", whole).reshape(-1, width).astype("float32")
    # Samples of one byte are offset by 128, and longer ones are in two's complement.
    digits[:, -1] = (digits[:, -1] + 128 * (width > 1)) % 256 - 128
    weights = 2 * np.float32(256) ** np.arange(-width, 0, dtype="float32")
    return np.asarray(digits @ weights).reshape(-1, channels)


def _table(file: Path) -> Array:
    """A line for each step, and a column for each channel. The first line may name them."""
    try:
        text = file.read_text("utf-8-sig")
        lines = [line for whole in text.splitlines() if (line := whole.partition("#")[0].strip())]
        rows = lines[1:] if lines and not any(map(_is_number, lines[0].split(","))) else lines
        if not rows:
            return np.zeros((0, 1))
        return np.loadtxt(rows, "float32", delimiter=",", quotechar='"', ndmin=2)
    except ValueError as error:
        raise FormatError(f"{file}: expected UTF-8 numbers between commas; {error}") from error


def _is_number(text: str) -> bool:
    try:
        float(text.strip('"'))
    except ValueError:
        return False
    return True
