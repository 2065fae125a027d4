"""A .tflite file with more outputs, and otherwise the same bytes."""

import struct
from collections.abc import Sequence

_SUBGRAPHS_FIELD, _OUTPUTS_FIELD = 8, 8  # where the layouts of Model and SubGraph list them


def with_outputs(data: bytes, subgraph: int, tensors: Sequence[int] = ()) -> bytes:
    """The file in which this subgraph is the one that runs, with `tensors`, if any, as outputs.

    A flatbuffer's offsets lead forward, so a new vector can stand at the end of the file.
    """
    from flatbuffers.table import Table

    file = bytearray(data + bytes(-len(data) % 4))
    model = Table(file, struct.unpack_from("<I", file)[0])
    first = model.Vector(model.Offset(_SUBGRAPHS_FIELD))
    chosen = Table(file, model.Indirect(first + 4 * subgraph))
    struct.pack_into("<I", file, first, chosen.Pos - first)
    if not tensors:
        return bytes(file)
    outputs = chosen.Pos + chosen.Offset(_OUTPUTS_FIELD)
    struct.pack_into("<I", file, outputs, len(file) - outputs)
    return bytes(file) + struct.pack(f"<I{len(tensors)}i", len(tensors), *tensors)
