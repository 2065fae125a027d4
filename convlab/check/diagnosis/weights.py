"""How two filters, matrices or tables differ, in the words of what went wrong with one."""

import itertools
from collections.abc import Iterator

import numpy as np

from convlab.core.tensors import Array

_FITS = 0.02  # the share of a filter that its rounding may leave unexplained
_MOST_MOVED = 512  # channels or rows whose new places are looked for
_MOST_LISTED = 4


def table_difference(ours: Array, theirs: Array, wrong: Array) -> str:
    """`wrong` marks the entries that rounding does not explain."""
    rows = np.flatnonzero(_any_but(wrong, 0))
    other = f"rows {_listed(rows)} have" if len(rows) > 1 else f"row {rows[0]} has"
    moved = _moved(ours, theirs, wrong, 0, "rows")
    return f"the table differs: {moved or f'{other} other values'}"


def weights_difference(ours: Array, theirs: Array, wrong: Array, unscaled: Array) -> str:
    """The output channels are last. `unscaled` are the first weights with no scale folded in."""
    at = np.unravel_index(np.where(wrong, np.abs(ours - theirs), 0).argmax(), ours.shape)
    most = f"at {list(map(int, at))}: {ours[at]:.4g} against {theirs[at]:.4g}"
    if wrong.sum() == 1:
        return f"one weight differs, {most}"
    factors = _factors(ours, theirs)
    rescaled = _misfit(ours, theirs)
    if rescaled < min(_FITS, _relative(ours, theirs) / 4) and ours[..., 0].size > 1:
        channel = int(np.abs(np.where(_any_but(wrong, -1), factors, 1) - 1).argmax())
        return (
            "the weights are scaled differently: those of the second are"
            f" {factors[channel]:.6g} times the first's on channel {channel}"
        )
    how = min(_rearranged(unscaled), key=lambda entry: _misfit(entry[1], theirs), default=None)
    if how and _misfit(how[1], theirs) < min(_FITS, rescaled / 2):
        return f"the weights differ: the second's filter is the first's {how[0]}"
    for axis, noun in ((-1, "output channels"), (-2, "input channels")):
        if moved := _moved(ours, theirs, wrong, axis, noun):
            return f"the weights differ: {moved}"
    shift = theirs - ours
    if abs(shift.mean()) > 2 * shift.std():
        way = "higher" if shift.mean() > 0 else "lower"
        return f"the weights differ: the second's are all about {abs(shift.mean()):.3g} {way}"
    return f"the weights differ in {wrong.sum():,} of {wrong.size:,} entries, most {most}"


def _any_but(marks: Array, axis: int) -> Array:
    return np.asarray(_slices(marks, axis).any(1))


def _slices(weights: Array, axis: int) -> Array:
    return np.moveaxis(weights, axis, 0).reshape(weights.shape[axis], -1)


def _relative(ours: Array, theirs: Array) -> float:
    return float(np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) or 1))


def _factors(ours: Array, theirs: Array) -> Array:
    x, y = _slices(ours, -1), _slices(theirs, -1)
    return np.asarray((x * y).sum(1) / np.maximum((x * x).sum(1), 1e-30))


def _misfit(ours: Array, theirs: Array) -> float:
    """What no factor for each output channel explains, such as a folded batch norm's."""
    return _relative(ours * _factors(ours, theirs), theirs)


def _rearranged(weights: Array) -> Iterator[tuple[str, Array]]:
    if weights.shape[-1] == weights.shape[-2]:
        yield "with its input and output channels swapped", weights.swapaxes(-1, -2)
    spatial = [axis for axis, size in enumerate(weights.shape[:-2]) if size > 1]
    for axes in itertools.chain(*(itertools.combinations(spatial, n) for n in (1, 2, 3))):
        yield f"flipped along filter axis {' and '.join(map(str, axes))}", np.flip(weights, axes)
        if len(axes) == 2 and weights.shape[axes[0]] == weights.shape[axes[1]]:
            yield f"with axes {axes[0]} and {axes[1]} transposed", weights.swapaxes(*axes)


def _moved(ours: Array, theirs: Array, wrong: Array, axis: int, noun: str) -> str:
    """If the slices along an axis that differ have only changed places, a sentence that says so."""
    places = np.flatnonzero(_any_but(wrong, axis))
    if not 1 < len(places) <= _MOST_MOVED:
        return ""
    x, y = (_slices(weights, axis)[places] for weights in (ours, theirs))
    sources = (y @ x.T / np.maximum(np.linalg.norm(x, axis=1), 1e-30)).argmax(1)
    order = np.arange(ours.shape[axis])
    order[places] = places[sources]
    if len(set(sources)) < len(places) or (order[places] == places).any():
        return ""
    if _misfit(ours.take(order, axis), theirs) > min(_FITS, _misfit(ours, theirs) / 2):
        return ""
    return f"{noun} {_listed(places)} are {'swapped' if len(places) == 2 else 'in another order'}"


def _listed(numbers: Array) -> str:
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"{numbers[0]} to {numbers[-1]}"
    *first, last = map(str, numbers[: _MOST_LISTED + 1])
    more = len(numbers) - _MOST_LISTED
    return f"{', '.join(first)} and {f'{more} more' if more > 1 else last}"
