"""The subgraphs of a file: the one that is read, and the others, which are carried along."""

import hashlib
import pickle
import re
from collections.abc import Iterable
from typing import Any

from convlab.formats.containers.flatbuffer.carried import Operator
from convlab.formats.containers.flatbuffer.encoding import changed, listed, text
from convlab.support.errors import FormatError

_REFERENCE = re.compile("subgraph|computations", re.IGNORECASE)  # in the name of an option


def names(model: Any) -> list[str]:
    """Each subgraph goes by its signature's key, or else by its own name."""
    keys = {s.subgraphIndex: text(s.signatureKey) for s in listed(model.signatureDefs)}
    return [
        keys.get(index) or text(subgraph.name) or f"subgraph_{index}"
        for index, subgraph in enumerate(model.subgraphs)
    ]


def choose(model: Any, function: str | None) -> int:
    known = names(model)
    if function is not None and function not in known:
        raise FormatError(f"no signature or subgraph is named {function!r}; there are {known}")
    return 0 if function is None else known.index(function)


def operators(model: Any, index: int) -> list[Operator]:
    return [
        Operator.of(model.operatorCodes[source.opcodeIndex], source)
        for source in listed(model.subgraphs[index].operators)
    ]


def left_out(model: Any, index: int) -> list[str]:
    """The other subgraphs that a user would miss: signatures, and those that hold chains."""
    signed = {signature.subgraphIndex for signature in listed(model.signatureDefs)}
    return [
        name
        for other, name in enumerate(names(model))
        if other != index
        and (other in signed or any(o.name == "BATCH_TO_SPACE_ND" for o in operators(model, other)))
    ]


def calls_subgraph(operator: Operator) -> bool:
    tables = filter(None, (operator.options, operator.source.builtinOptions2))
    return any(_REFERENCE.search(field) for table in tables for field in vars(table))


def settings(operator: Operator) -> bytes:
    source = operator.source
    return pickle.dumps((operator.options, source.builtinOptions2, listed(source.customOptions)))


def digest(model: Any, indices: Iterable[int]) -> bytes:
    """Equal for subgraphs that are the same, however their buffers and codes are numbered."""
    total = hashlib.blake2b()
    for index in indices:
        subgraph = model.subgraphs[index]
        total.update(repr((listed(subgraph.inputs), listed(subgraph.outputs))).encode())
        for tensor in listed(subgraph.tensors):
            data = model.buffers[tensor.buffer].data
            total.update(pickle.dumps(changed(tensor, buffer=0, name=None)))
            total.update(b"" if data is None else bytes(data))
        for operator in operators(model, index):
            wiring = operator.label, listed(operator.source.inputs), listed(operator.source.outputs)
            total.update(repr(wiring).encode() + settings(operator))
    return total.digest()
