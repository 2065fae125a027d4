"""Whether outputs respond to the samples by more than their tolerance, so that a fault shows."""

from collections.abc import Sequence

import numpy as np

from convlab.check.difference import TensorDiff, finite
from convlab.core.graph import Graph
from convlab.core.tensors import Array

_MARGIN = 4  # times the tolerance
_LAST_BITS = 128  # machine epsilons, within which a float says nothing


class Response:
    """The range that each channel of each output of the first graph has covered."""

    def __init__(self) -> None:
        self._ranges: dict[tuple[str, int], tuple[Array, Array]] = {}
        self._titles: dict[str, str] = {}
        self._responding: set[str] = set()
        self._graded: set[str] = set()  # seen between the ends of a channel's range

    @np.errstate(all="ignore")
    def observe(self, graph: Graph, tensors: Sequence[TensorDiff], pooled: bool) -> None:
        """With `pooled`, differences between channels count, as they must for a single sample."""
        for tensor in tensors:
            name = tensor.name_a
            self._titles[name] = tensor.title
            if graph.tensor(name).constant or graph.known(name) is not None:
                self._responding.add(name)  # there is nothing behind it that it could hide
                self._graded.add(name)
            if not tensor.a.size:
                continue
            channels = 1 if pooled or not tensor.a.ndim else tensor.a.shape[-1]
            values = tensor.a.reshape(-1, channels)
            values = values.astype(np.result_type(values, "float32"), copy=False)
            if not (usable := np.isfinite(values)).all():
                values = np.where(usable, values, np.nan)
            low, high = self._ranges.get((name, channels), (values[0], values[0]))
            low, high = np.fmin(low, np.fmin.reduce(values)), np.fmax(high, np.fmax.reduce(values))
            self._ranges[name, channels] = low, high
            if name in self._responding and name in self._graded:
                continue
            noise = _MARGIN * np.broadcast_to(tensor.allowed, tensor.a.shape).reshape(
                -1, channels
            ).mean(0)
            if tensor.a.dtype.kind == "f":
                eps = min(float(np.finfo(tensor.a.dtype).eps), 2.0**-16)
                noise = noise + _LAST_BITS * eps * np.abs(finite(values)).mean(0)
            if (high - low > noise).any() or (pooled and tensor.a.size == 1):
                self._responding.add(name)
            if ((values > low + noise) & (values < high - noise)).any() or tensor.a.dtype == bool:
                self._graded.add(name)

    @property
    def only_flips(self) -> bool:
        """Whether an output went from one end to the other, as a saturated one does."""
        return bool(self._responding - self._graded)

    def unreached(self) -> list[str]:
        texts = [
            f"values of {title} that are not constant, saturated or lost in the tolerance"
            for name, title in self._titles.items()
            if name not in self._responding
        ]
        return texts + [
            f"a finite value on channel {np.isnan(low).argmax()} of {self._titles[name]}"
            for (name, _), (low, _) in self._ranges.items()
            if np.isnan(low).any()
        ]
