"""Which term of one convolution's sum stands for which of another's.

An order is only a guess until the paired terms are shown to be equal. What must hold here is that
it counts right: no term of the first sum is met twice, and none that can be other than 0 is missed.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from convlab.cells.domain import Domain
from convlab.cells.reads import window_lengths
from convlab.cells.trails import Masked, operands, trails
from convlab.core.graph import Graph
from convlab.core.op import op_of
from convlab.core.reads import ravel
from convlab.core.sizes import Size, unknown, unknowns


class Order(NamedTuple):
    """For each term of the second sum, the first's. Outside `terms`, the second's weight is 0."""

    taps: list[Size]
    terms: Domain


def factors(graph: Graph, at: Masked, domain: Domain, taps: Sequence[Size]) -> list[Masked]:
    """A term's input, weight and bias. That the input is not read is enough to make the term 0."""
    x, *others = operands(graph, at, domain, taps)
    return [x, *(other._replace(guards=()) for other in others)]


def orders(
    a: Graph, p: Masked, b: Graph, q: Masked, taps: Sequence[Size], domain: Domain
) -> Iterator[Order]:
    """Ways to pair the terms of cell `p` with those of `q`, which are numbered by `taps`."""
    first, second = a.node(p.tensor), b.node(q.tensor)
    ours, theirs = window_lengths(a, first), window_lengths(b, second)
    conv = a.conv(first)
    if [n for n in ours if n != 1] == [n for n in theirs if n != 1]:
        moving = (tap for tap, length in zip(taps, theirs) if length != 1)
        *kernel, depth = (0 if length == 1 else next(moving) for length in ours)
        if conv.transposed != b.conv(second).transposed:
            kernel = [length - 1 - tap for length, tap in zip(ours, kernel)]
        yield Order([*kernel, depth], domain)

    # Failing that, the second's filter may be the first's, rearranged and padded.
    origins = _back_from(a, factors(a, p, domain, [0] * len(ours))[1], domain)
    shared = {a.node(place.tensor) for place in origins}
    places = list(_back_from(b, factors(b, q, domain, taps)[1], domain))
    weight = next((place for place in places if b.node(place.tensor) in shared), places[-1])
    if len(weight.cells) == len(ours) + 1:
        *kernel, rows, columns = weight.cells
        terms = domain.where(weight.guards)
        depth = terms.simplified(columns % ours[-1]) if conv.transposed else rows
        order = [*kernel, 0 if ours[-1] == 1 else depth]
        own = [domain.index(length) for length in ours]
        live = factors(a, p, domain, own)[0].guards
        parts = _independent_parts(order, weight.guards, taps)
        if all(_counts_right(part, order, taps, ours, own, live, domain) for part in parts):
            yield Order(order, terms)


def _back_from(graph: Graph, weight: Masked, domain: Domain) -> Iterator[Masked]:
    """The places that a weight is copied or unpacked from. Outside their guards it is 0."""
    yield weight
    trail, *others = trails(graph, weight, domain)
    for place in () if others else trail[1:]:
        quant = graph.type(place.tensor).quant
        if quant and len(set(quant.zero_points)) > 1:
            return  # a Pad fills all channels with the first one's zero point
        yield (weight := place)
    node = graph.node(weight.tensor)
    if not others and op_of(node).converts and op_of(node).keeps_zeros(graph.call(node)):
        (packed,) = operands(graph, weight, domain)
        yield from _back_from(graph, packed._replace(guards=weight.guards), domain)


class _Part(NamedTuple):
    """Some axes of the first's window, with the indices and the guards that bear on them."""

    axes: list[int]
    indices: set[str]
    guards: list[Size]


def _independent_parts(
    order: Sequence[Size], guards: Sequence[Size], taps: Sequence[Size]
) -> list[_Part]:
    """No two parts share an index, so the terms can be counted in each by itself."""
    parts: list[_Part] = []
    for new in (
        *(_Part([axis], unknowns(tap), []) for axis, tap in enumerate(order)),
        *(_Part([], unknowns(guard), [guard]) for guard in guards),
        *(_Part([], unknowns(tap), []) for tap in taps),
    ):
        for old in [part for part in parts if part.indices & new.indices]:
            parts.remove(old)
            new = _Part(old.axes + new.axes, old.indices | new.indices, old.guards + new.guards)
        parts.append(new)
    return parts


def _counts_right(
    part: _Part,
    order: Sequence[Size],
    taps: Sequence[Size],
    window: Sequence[int],
    own: Sequence[Size],
    live: Sequence[Size],
    domain: Domain,
) -> bool:
    """`own` numbers the first's terms, which are 0 outside the guards `live`.

    The order may differ from cell to cell, as between the phases of a transposed convolution.
    """
    met, lengths, own = ([each[axis] for axis in part.axes] for each in (order, window, own))
    keys = part.indices - unknowns(*taps)
    if not keys <= domain.lengths.keys():
        return False
    cells, taps = ([unknown(key) for key in sorted(each)] for each in (keys, part.indices - keys))
    live = [guard for guard in live if unknowns(guard) <= keys | unknowns(*own)]
    sizes = [*(domain.lengths[key] for key in sorted(keys)), *lengths]
    found = domain.where(part.guards).listed([ravel([*cells, *met], sizes), *met, *taps, *cells])
    needed = domain.where(live).listed([ravel([*cells, *own], sizes), *own, *cells])
    return (
        found is not None
        and needed is not None
        and all(((at >= 0) & (at < length)).all() for at, length in zip(found[1:], lengths))
        and len(np.unique(found[0])) == len(found[0])
        and bool(np.isin(needed[0], found[0]).all())
    )
