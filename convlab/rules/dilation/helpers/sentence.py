"""The arithmetic of one dilation recovery, in words."""

from collections.abc import Iterator
from typing import Any

from convlab.core.tensors import format_shape
from convlab.rewrite import Site
from convlab.rules.dilation.helpers.chain import Chain
from convlab.rules.dilation.helpers.inner_op import spelled_block
from convlab.rules.dilation.helpers.net_padding import NetPadding
from convlab.rules.helpers.margins import is_empty, spelled


def spell_out(site: Site, chain: Chain, settled: NetPadding) -> str:
    dilations = " and ".join(
        f"{inner.node.name} dilation {format_shape(inner.dilated('').geometry.dilations)}"
        for inner in chain.convs
    )
    sentences = [f"Block {spelled_block(chain.block)} gives {dilations}."]
    sentences += [*_inner_pads(chain, settled), *_sums(settled)]
    for node in site.added:
        if node.attrs.get("padding") in ("SAME", "VALID") and len(chain.convs) == 1:
            sentences.append(f"That is {node.attrs['padding']} padding.")
        if node.op == "StridedSlice":
            sentences.append("Less than no padding is a slice.")
    return " ".join(sentences)


def _inner_pads(chain: Chain, settled: NetPadding) -> Iterator[str]:
    start = chain.inners.index(settled.meeting)
    for inner, left in zip(chain.inners[start:], settled.margins[start:]):
        if inner.node.op == "Pad":
            made = f"{inner.node.name} amounts to {spelled(inner.margins[1:-1])} zeros"
            if is_empty(left):
                yield f"{made}, which use up as much of the crops."
            else:
                yield f"{made}; {spelled(left[1:-1])} survive the crops and stay a Pad."


def _sums(settled: NetPadding) -> Iterator[str]:
    meeting = settled.meeting
    layout = meeting.node.attrs["data_format"] if meeting.conv else ""
    axes_by_sum: dict[str, list[str]] = {}
    for axis, block in enumerate(meeting.block):
        fronts, backs = zip(settled.paddings[axis], meeting.margins[axis], settled.crops[axis])
        if block > 1 or any(amount != 0 for amount in (*fronts, *backs)):
            text = f"{_sum(*fronts)} in front, and {_sum(*backs)} at the back"
            axes_by_sum.setdefault(text, []).append(layout[axis : axis + 1] or f"axis {axis}")
    for text, axes in axes_by_sum.items():
        yield f"Along {' and '.join(axes)}, {text}."


def _sum(padding: Any, inner: int, crop: Any) -> str:
    total = padding + inner - crop
    plus = f" plus inner padding {inner}" if inner else ""
    if isinstance(padding, int):
        return f"padding {padding}{plus} minus crop {crop} gives {total}"
    return f"the run-time padding{plus} minus the run-time crop gives {total} for every size"
