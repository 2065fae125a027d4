"""FakeQuant rounds floats to a grid; a Quantize and Dequantize pair makes the integers visible."""

import numpy as np

from convlab.core.tensors import Quantization
from convlab.ops.fake_quant import FAKE_QUANT_OPS, Grid, nudge
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.quantization.helpers.pairs import add_pair


@rule(at=FAKE_QUANT_OPS, kind="lossy")
def fake_quant_to_pair(site: Site) -> Replacement:
    """FakeQuant(x, min, max) = Dequantize(Quantize(x)), with scale = (max − min) / (levels − 1)

    The range is shifted so that 0 is one of the levels. The two sides differ by one step on ties,
    which FakeQuant rounds upward and Quantize away from zero.
    """
    node, bits = site.node, site.node.attrs["num_bits"]
    x, *bounds = node.inputs
    low, high = map(site.value, bounds) if bounds else (node.attrs["min"], node.attrs["max"])
    if low is None or high is None:
        raise site.refuse("min and max are constants", "they depend on an input")
    if not np.size(low):
        raise site.refuse("there is a range", f"{x} has no channels")
    grid = nudge(low, high, bits, node.attrs["narrow_range"])
    if not (np.isfinite(grid.scale) & (grid.scale > 0)).all():
        at = np.argmin(np.nan_to_num(grid.scale, posinf=0))
        found = f"min is {np.ravel(low)[at]:.4g} and max is {np.ravel(high)[at]:.4g}"
        raise site.refuse("every range has a positive, finite width", found)
    if grid.scale.size > 1 and site.type(x).static_shape is None:
        channels = (site.type(x).shape or ["unknown"])[-1]
        site.require(isinstance(channels, int), "the channel count is fixed", f"it is {channels}")
        site.stop_if_refused()
    axis = len(site.shape(x)) - 1 if grid.scale.size > 1 else None
    quant = signed_quantization(grid, bits, axis)
    first, last = quant.range
    return site.replace(
        add_pair(site, x, quant, node.name),
        f"{bits} bits give the {quant.dtype} levels {first} to {last}. The range from"
        f" {np.min(low):.4g} to {np.max(high):.4g} gives {quant}.",
    )


def signed_quantization(grid: Grid, bits: int = 8, axis: int | None = None) -> Quantization:
    """The grid with its levels counted from the middle, as LiteRT's signed types do."""
    middle = 2 ** (bits - 1)
    whole = bits in (8, 16) and not grid.lowest
    return Quantization(
        "int8" if bits <= 8 else "int16",
        tuple(grid.scale.ravel().tolist()),
        tuple((grid.zero_point.ravel() - middle).tolist()),
        axis,
        None if whole else (grid.lowest - middle, grid.highest - middle),
    )
