"""The arithmetic of one dilation recovery, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from convlab.core.conv import TRANSPOSED_OPS
from convlab.core.tensors import format_shape
from convlab.rewrite import Site
from convlab.rules.dilation.helpers.chain import Chain
from convlab.rules.dilation.helpers.inner_op import InnerOp
from convlab.rules.dilation.helpers.pair import format_block
from convlab.rules.helpers.margins import Margins


def spell_out(
    site: Site, chain: Chain, sums: Iterator[str], margins: Mapping[InnerOp, Margins]
) -> str:
    dilations = " and ".join(
        f"{inner.node.name} dilation {format_shape(inner.dilated('').geometry.dilations)}"
        for inner in chain.convs
    )
    sentences = [f"Block {format_block(chain.block)} gives {dilations}."]
    if any(inner.conv and inner.conv.transposed for inner in chain.convs):
        sentences.append("Transposed, its inner padding is its span less 1, less what it crops.")
    pads = [inner for inner in chain.inners if inner.node.op == "Pad" and inner in margins]
    sentences += [*(_fate_of_pad(pad, margins[pad]) for pad in pads), *sums]
    for node in site.added:
        if node.attrs.get("padding") in ("SAME", "VALID") and len(chain.convs) == 1:
            kind = " for a transposed convolution" * (node.op in TRANSPOSED_OPS)
            sentences.append(f"That is {node.attrs['padding']} padding{kind}.")
        if node.op == "StridedSlice":
            sentences.append("Less than no padding is a slice.")
    return " ".join(sentences)


def _fate_of_pad(pad: InnerOp, left: Margins) -> str:
    made = f"{pad.node.name} amounts to {Margins(pad.margins[1:-1])} zeros"
    if left.is_zero:
        return f"{made}, which use up as much of the crops."
    return f"{made}; {Margins(left[1:-1])} survive the crops and stay a Pad."


def spell_sums(paddings: Margins, meeting: InnerOp, crops: Margins) -> Iterator[str]:
    """Paddings minus crops, once for all axes that have the same numbers."""
    layout = meeting.node.attrs["data_format"] if meeting.conv else ""
    axes_by_sum: dict[str, list[str]] = {}
    for axis, block in enumerate(meeting.block):
        fronts, backs = zip(paddings[axis], meeting.margins[axis], crops[axis])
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
