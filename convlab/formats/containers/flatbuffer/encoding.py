"""The bytes of a .tflite file: a flatbuffer, data stored behind it, and an appended zip archive."""

import copy
import io
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated

from convlab.support.errors import ConvlabWarning, FormatError
from convlab.support.limits import limits

schema: Any = schema_py_generated
Appended: TypeAlias = tuple[tuple[zipfile.ZipInfo, bytes], ...]

_IDENTIFIER = b"TFL3"
_ALIGNMENT = 16  # the schema's demand on buffers; microcontrollers use them in place
_LEAST_TABLE_BYTES = 8  # an entry in a vector, and the table's pointer to its layout


def listed(vector: Any) -> list[Any]:
    """A vector field, which is None if absent and an array if it holds numbers."""
    return list(vector.tolist() if isinstance(vector, np.ndarray) else vector or ())


def text(field: bytes | None) -> str:
    return (field or b"").decode(errors="replace")


def changed(table: Any, **fields: Any) -> Any:
    """A copy of one of the schema's objects with other values for some fields."""
    result = copy.copy(table)
    vars(result).update(fields)
    return result


def unpack(data: bytes) -> Any:
    """The file as the schema's ModelT, with every index checked and all data inside it."""
    if data[4:8] != _IDENTIFIER:
        found = repr(data[4:8]) if len(data) >= 8 else f"only {len(data)} bytes"
        raise FormatError(f"expected a TFLite model, with TFL3 at bytes 4 to 7, found {found}")
    try:
        root = schema.Model.GetRootAs(data)
        _check_counts(root, len(data))
        model = schema.ModelT.InitFromObj(root)
    except (struct.error, TypeError, ValueError, IndexError, OverflowError) as error:
        raise FormatError(
            f"the TFLite model is truncated or damaged: it points outside its {len(data):,} bytes"
        ) from error
    if not model.subgraphs:
        raise FormatError("expected a TFLite model with a subgraph, found none")
    model.buffers = listed(model.buffers) or [schema.BufferT()]
    for buffer in model.buffers:
        if buffer.offset > 1:  # 1 is the converter's placeholder
            buffer.data = _stored_behind(data, buffer.offset, buffer.size)
    for subgraph in model.subgraphs:
        for operator in listed(subgraph.operators):
            if (offset := operator.largeCustomOptionsOffset) > 1:
                size = operator.largeCustomOptionsSize
                operator.customOptions = _stored_behind(data, offset, size)
                operator.largeCustomOptionsOffset = operator.largeCustomOptionsSize = 0
        _check_subgraph(model, subgraph)
    _check_references(model)
    return model


def _check_counts(root: Any, size: int) -> None:
    """Refuse absurd vector lengths before anything loops over them."""
    room = size // _LEAST_TABLE_BYTES

    def counted(table: Any, *vectors: str) -> None:
        nonlocal room
        for vector in vectors:
            count = getattr(table, f"{vector}Length")()
            room -= count
            if room < 0:
                raise FormatError(
                    f"the TFLite model is truncated or damaged: it declares {count:,} entries"
                    f" for {vector}, more than its {size:,} bytes can hold"
                )
            limits.enforce("nodes", count, f"the model's {vector}")

    counted(root, "Subgraphs", "OperatorCodes", "Buffers", "Metadata", "SignatureDefs")
    for index in range(root.SubgraphsLength()):
        counted(root.Subgraphs(index), "Operators", "Tensors")
    for index in range(root.SignatureDefsLength()):
        counted(root.SignatureDefs(index), "Inputs", "Outputs")


def _stored_behind(data: bytes, offset: int, size: int) -> Any:
    if offset + size > len(data):
        raise FormatError(
            f"the TFLite model is truncated: it has data up to byte {offset + size:,},"
            f" but only {len(data):,} bytes"
        )
    return np.frombuffer(data, "uint8", size, offset)


def _check_indices(indices: Iterable[int], among: Any, what: str, least: int = 0) -> None:
    count = len(among or ())
    for index in indices:
        if not least <= index < count:
            raise FormatError(f"{what} {index} is out of range: there are {count}")


def _check_subgraph(model: Any, subgraph: Any) -> None:
    tensors = listed(subgraph.tensors)
    _check_indices(listed(subgraph.inputs), tensors, "input tensor")
    _check_indices(listed(subgraph.outputs), tensors, "output tensor")
    for tensor in tensors:
        _check_indices([tensor.buffer], model.buffers, f"tensor {text(tensor.name)[:80]!r}: buffer")
        if getattr(tensor, "externalBuffer", 0):
            raise FormatError(
                f"tensor {text(tensor.name)[:80]!r} keeps its data in another file;"
                " convert the model with its weights inside"
            )
    for position, operator in enumerate(listed(subgraph.operators)):
        where = f"operator {position}"
        _check_indices([operator.opcodeIndex], model.operatorCodes, f"{where}: operator code")
        _check_indices(listed(operator.inputs), tensors, f"{where}: input tensor", least=-1)
        results = listed(operator.outputs) + listed(operator.intermediates)
        _check_indices(results, tensors, f"{where}: output tensor")


def _check_references(model: Any) -> None:
    used = [entry.buffer for entry in listed(model.metadata)] + listed(model.metadataBuffer)
    _check_indices(used, model.buffers, "metadata buffer")
    for signature in listed(model.signatureDefs):
        _check_indices([signature.subgraphIndex], model.subgraphs, "a signature's subgraph")
        ends = [end.tensorIndex for end in listed(signature.inputs) + listed(signature.outputs)]
        tensors = model.subgraphs[signature.subgraphIndex].tensors
        _check_indices(ends, tensors, "a signature's tensor")


def appended_files(data: bytes) -> Appended:
    """Label lists and the like, which metadata tools append to the model as a zip archive."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return ()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
            limits.enforce("file_bytes", sum(e.file_size for e in entries), "the appended files")
            return tuple((entry, archive.read(entry)) for entry in entries)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        message = f"the files appended to the model are damaged and are left out: {error}"
        warnings.warn(message, ConvlabWarning, stacklevel=2)
        return ()


class _AlignedBuffer:
    def __init__(self, data: bytes) -> None:
        self.data = data

    def Pack(self, builder: Any) -> Any:
        if not self.data:
            return schema.BufferT().Pack(builder)
        builder.Prep(_ALIGNMENT, len(self.data))
        return changed(schema.BufferT(), data=np.frombuffer(self.data, "uint8")).Pack(builder)


def pack(model: Any, buffers: Sequence[bytes], appended: Appended = ()) -> bytes:
    builder = flatbuffers.Builder()
    try:
        root = changed(model, buffers=[_AlignedBuffer(data) for data in buffers]).Pack(builder)
        builder.Finish(root, _IDENTIFIER)
    except flatbuffers.builder.BuilderSizeError:
        size = sum(map(len, buffers))
        raise FormatError(f"a .tflite holds 2 GiB at most; the weights take {size:,}") from None
    file = io.BytesIO(builder.Output())
    if appended:
        # An archive's offsets count from the start of the file, so it cannot just be copied.
        with zipfile.ZipFile(file, "a") as archive:
            for entry, content in appended:
                archive.writestr(copy.copy(entry), content)
    return file.getvalue()
