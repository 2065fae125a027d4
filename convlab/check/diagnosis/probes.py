"""Small stand-ins for tensors, by which any two can be compared after both are gone."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from convlab.core.tensors import Array

Order = tuple[int, ...]  # a permutation of axes; () leaves them as they are
Sizes = tuple[int, ...]

_BUCKETS = 256
_CHUNK = 256 * _BUCKETS
_FOR_NON_FINITE = {"nan": 12345.0, "posinf": 23456.0, "neginf": -34567.0}


def sizes(shape: Collection[int]) -> Sizes:
    """Axes of size 1 come and go in a conversion, and change no order of cells."""
    return tuple(size for size in shape if size != 1)


@cache
def _signs() -> Array:
    return np.random.default_rng(0).choice(np.array([-1, 1], "float32"), 2 * _CHUNK)


@np.errstate(all="ignore")
def _sketch(value: Array) -> Array:
    """Every cell is added to one of a few buckets with a random sign, which keeps distances.

    Unlike a sample of cells, this shows a difference that only a border or a single cell has.
    """
    flat, sums = value.ravel(), np.zeros(min(value.size, _BUCKETS))
    for number, start in enumerate(range(0, flat.size, _CHUNK)):
        chunk = flat[start : start + _CHUNK]
        if not np.isfinite(chunk).all():
            chunk = np.nan_to_num(chunk, **_FOR_NON_FINITE)  # type: ignore[call-overload]
        signed = chunk * _signs()[number * 7919 % _CHUNK :][: chunk.size]
        whole = chunk.size - chunk.size % len(sums)
        sums += signed[:whole].reshape(-1, len(sums)).sum(0, dtype="float64")
        sums[: chunk.size - whole] += signed[whole:]
    return sums


def _layouts(shape: tuple[int, ...]) -> Iterator[tuple[int, Order]]:
    """The axes as they are, and with the channels moved to either end if that moves any cell."""
    yield 0, ()
    if (rank := len(shape)) > 2:
        for to, order in ((-1, (0, *range(2, rank), 1)), (1, (0, rank - 1, *range(1, rank - 1)))):
            long = [axis for axis in order if shape[axis] != 1]
            if long != sorted(long):
                yield to, order


@dataclass(frozen=True, eq=False)
class Probe:
    """A tensor's shape, and a sketch of its values with the axes in `order`."""

    shape: tuple[int, ...]
    order: Order
    channels_to: int  # the axis that `order` moves the channels to, or 0
    sizes: Sizes
    sketch: Array
    norm: float

    def distance(self, other: "Probe") -> float:
        """From 0 for equal values to 1, which is also that of unlike shapes."""
        if self.sizes != other.sizes:
            return 1
        gap = self.sketch - other.sketch
        return float(gap @ gap) ** 0.5 / (self.norm + other.norm or 1)  # type: ignore[no-any-return]


def distances(ours: Sequence[Probe], theirs: Sequence[Probe]) -> Array:
    """That of each of `ours` to each of `theirs`, all at once. It is 2 between unlike shapes."""
    found = np.full((len(ours), len(theirs)), 2.0)
    by_shape: dict[Sizes, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, some in enumerate((ours, theirs)):
        for at, probe in enumerate(some):
            by_shape[probe.shape][side].append(at)
    for rows, columns in filter(all, by_shape.values()):
        x, y = (
            np.array([ours[n].sketch for n in rows]),
            np.array([theirs[n].sketch for n in columns]),
        )
        own, other = np.linalg.norm(x, axis=1)[:, None], np.linalg.norm(y, axis=1)
        apart = np.sqrt(np.maximum(own**2 + other**2 - 2 * x @ y.T, 0))
        found[np.ix_(rows, columns)] = apart / np.maximum(own + other, 1e-300)
    return found


def probes(value: Array, wanted: Collection[Sizes] = ()) -> list[Probe]:
    """One of the tensor as it is, and one for each other layout that has `wanted` sizes."""
    found = []
    for channels_to, order in _layouts(value.shape):
        view = value.transpose(order) if order else value
        if not order or sizes(view.shape) in wanted:
            sketch = _sketch(view)
            norm = float(np.linalg.norm(sketch))
            found.append(Probe(value.shape, order, channels_to, sizes(view.shape), sketch, norm))
    return found
