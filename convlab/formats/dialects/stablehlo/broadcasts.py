"""Looking through the broadcasts that StableHLO puts in front of most ops."""

from convlab.formats.dialects.foreign import is_splat
from convlab.formats.draft import Draft


def broadcast_source(draft: Draft, x: str) -> str:
    """What a tensor is a broadcast of."""
    while (node := draft.producers[x]).op == "BroadcastTo":
        x = node.inputs[0]
    return x


def scalar_value(draft: Draft, x: str) -> float | None:
    """The one value that all elements of a constant have."""
    value = draft.known(broadcast_source(draft, x))
    plain = value is not None and is_splat(value) and not draft.type(x).quant
    return value.flat[0].item() if plain and value is not None else None
