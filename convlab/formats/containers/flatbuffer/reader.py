"""Reading one subgraph of a .tflite file."""

import warnings
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from convlab.core.graph import Graph, placeholder
from convlab.core.node import Node, Opaque
from convlab.core.op import OPS
from convlab.core.tensors import TensorType, differ
from convlab.formats.containers.flatbuffer import subgraphs
from convlab.formats.containers.flatbuffer.carried import FORMAT, Operator, Origin
from convlab.formats.containers.flatbuffer.encoding import appended_files, listed, text, unpack
from convlab.formats.containers.flatbuffer.options import decode_options
from convlab.formats.containers.flatbuffer.sparse import dense_value, sparse_operand
from convlab.formats.containers.flatbuffer.tensors import declared_type, is_plain, stored_value
from convlab.formats.dialects.foreign import ForeignOp
from convlab.formats.dialects.litert import mediapipe
from convlab.formats.dialects.litert import reader as litert
from convlab.formats.dialects.litert.table import BUILTINS
from convlab.formats.draft import Draft, Unsupported
from convlab.support.errors import ConvlabWarning, FormatError, GraphError
from convlab.support.limits import limits
from convlab.support.options import option

_VELA_OP = "ethos-u"
_NOTHING = TensorType("nothing", ())  # stands for the result of an operator that has none


def read(data: bytes, function: str | None = None) -> Graph:
    """The first subgraph, or the one that has `function` as its signature's key or its name."""
    model = unpack(data)
    chosen = subgraphs.choose(model, function)
    subgraph = model.subgraphs[chosen]
    names = _tensor_names(subgraph)
    operators = subgraphs.operators(model, chosen)
    if any(operator.label == _VELA_OP for operator in operators):
        raise FormatError(
            f"Vela has compiled this model for an Ethos-U. Its layers are inside the op {_VELA_OP},"
            " and its memory plan allows no change; open the .tflite that was given to Vela"
        )
    origin = Origin(
        model,
        appended_files(data),
        {name: index for index, name in enumerate(names)},
        {names[index]: op for op in operators for index in listed(op.source.outputs)[:1]},
        chosen,
    )
    reader = _Reader(origin, names)
    inputs, outputs = (
        [names[i] for i in listed(ends)] for ends in (subgraph.inputs, subgraph.outputs)
    )
    for name in inputs:
        reader.add_input(name)
    for operator in operators:
        reader.add_operator(operator)
    roots = [*reader.kept, *(reader.operand(name, "the model's outputs") for name in outputs)]
    metadata = {FORMAT: origin, "signature": _signature_names(origin, names)}
    if function is None and (others := subgraphs.left_out(model, chosen)):
        message = (
            f"only {subgraphs.names(model)[chosen]!r} is read, and {others} carried along"
            f" unchanged; pick one of those with {option('function')}"
        )
        warnings.warn(message, ConvlabWarning, stacklevel=2)
    if function is None and any(s.subgraphIndex for s in listed(model.signatureDefs)):
        note = (
            "The files' other signatures are not the same;"
            f" compare those with {option('function')}."
        )
        metadata["unread"] = (reader.other_subgraphs, note)
    graph = Graph(reader.draft.finish(roots), outputs, inputs, metadata)
    if reader.untranslated:
        more = f" and {len(reader.untranslated) - 1} more" * (len(reader.untranslated) > 1)
        message = f"carried along but not understood: {reader.untranslated[0]}{more}"
        warnings.warn(message, ConvlabWarning, stacklevel=2)
    if reader.misstated:
        warnings.warn(reader.misstated[0], ConvlabWarning, stacklevel=2)
    return graph


def _signature_names(origin: Origin, names: list[str]) -> dict[str, str]:
    """What the subgraph's signature calls its inputs and outputs."""
    return {
        names[entry.tensorIndex]: text(entry.name)
        for signature in listed(origin.model.signatureDefs)
        if signature.subgraphIndex == origin.index
        for entry in (*listed(signature.inputs), *listed(signature.outputs))
        if entry.tensorIndex < len(names)
    }


def _tensor_names(subgraph: Any) -> list[str]:
    """A name for each tensor. Where the file's are empty or equal, inputs and outputs go first."""
    wanted = [text(t.name) or f"tensor_{i}" for i, t in enumerate(listed(subgraph.tensors))]
    order = [*listed(subgraph.inputs), *listed(subgraph.outputs), *range(len(wanted))]
    names, taken, repeats = list(wanted), set(wanted), Counter[str]()
    for index in dict.fromkeys(order):
        name = wanted[index]
        while repeats[name] and names[index] in taken:
            names[index] = f"{name}_{repeats[name]}"
            repeats[name] += names[index] in taken
        repeats[name] += 1
        taken.add(names[index])
    return names


def _decode(
    operator: Operator, inputs: list[str], outputs: list[str], declared: list[TensorType]
) -> ForeignOp:
    """An absent input is "", which only the last ones may be."""
    while inputs and not inputs[-1]:
        inputs = inputs[:-1]
    if not inputs or "" in inputs or not outputs:
        raise Unsupported("an input or its output is absent")
    if operator.name == "CUSTOM":
        attrs = {"custom_options": bytes(listed(operator.source.customOptions))}
    else:
        attrs = decode_options(operator.name, operator.options)
    return ForeignOp("tfl", operator.name, inputs, attrs, declared, outputs)


class _Reader:
    def __init__(self, origin: Origin, names: list[str]) -> None:
        self.draft = Draft(names)
        self.kept: list[str] = []  # inputs and unknown operators stay even if nothing reads them
        self.untranslated: list[str] = []
        self.misstated: list[str] = []
        self._origin, self._names = origin, names
        self._tensors: dict[str, str] = {}  # from the file's names to the draft's
        self._dense_bytes = 0

    @cached_property
    def other_subgraphs(self) -> bytes:
        model = self._origin.model
        others = (index for index in range(len(model.subgraphs)) if index != self._origin.index)
        return subgraphs.digest(model, others)

    def _define(self, name: str, tensor: str) -> None:
        if name in self._tensors:
            raise FormatError(f"tensor {name!r} is given a value twice")
        self._tensors[name] = tensor
        self.draft.claim(tensor, name)

    def add_input(self, name: str) -> None:
        (tensor,) = self.draft.append(
            placeholder(name, declared_type(self._origin.tensor(name), name))
        )
        self._define(name, tensor)
        self.kept.append(tensor)

    def operand(self, name: str, user: str) -> str:
        """The draft's tensor for one of the file's. A constant is added at its first use."""
        if name not in self._tensors:
            tensor = self._origin.tensor(name)
            held, data = declared_type(tensor, name), self._origin.data(tensor.buffer)
            if not (data or tensor.isVariable or tensor.sparsity) and held.least_bytes:
                raise FormatError(
                    f"tensor {name!r} has no value where {user} needs it: the model has a cycle,"
                    " its operators are out of order, or its weights were stripped"
                )
            if data and 0 in (held.shape or ()):
                raise FormatError(f"tensor {name!r} is {held}, which has no cells, but has data")
            if is_plain(tensor):
                value = stored_value(data, held, name)
                node = Node(name, "Const", (), {"value": value}, quant=held.quant)
            else:
                kind = "Variable" if tensor.isVariable else "PackedConst"
                node = Node(name, kind, opaque=Opaque(FORMAT, (held,), tensor))
            self._define(name, self.draft.append(node)[0])
        return self._tensors[name]

    def add_operator(self, operator: Operator) -> None:
        reads = [self._names[i] if i >= 0 else "" for i in listed(operator.source.inputs)]
        outputs = [self._names[index] for index in listed(operator.source.outputs)]
        declared = [declared_type(self._origin.tensor(n), n, computed=True) for n in outputs]
        sparse = sparse_operand(self._origin, operator)
        if sparse and is_plain(self._origin.tensor(outputs[0])):
            self._add_dense(sparse, outputs[0], declared[0])
            return
        inputs = [name and self.operand(name, operator.label) for name in reads]
        results: Sequence[str] = ()
        from_mediapipe = operator.label == mediapipe.TRANSPOSED_CONVOLUTION
        if operator.name in BUILTINS or from_mediapipe:
            try:
                self._require_plain([*filter(None, reads), *outputs])
                op = _decode(operator, inputs, outputs, declared)
                translated = (mediapipe.read if from_mediapipe else litert.read)(self.draft, op)
                self._require_types(outputs, translated, declared)
                results = translated
            except (FormatError, GraphError, Unsupported, ValueError) as error:
                reason = error.problem if isinstance(error, GraphError) else error
                self.untranslated.append(f"{operator.label} {outputs[:1]} ({reason})")
        results = results or self._carry(operator, inputs, outputs, declared)
        for name, tensor in zip(outputs, results):
            self._define(name, tensor)

    def _add_dense(self, sparse: Any, name: str, held: TensorType) -> None:
        self._dense_bytes += held.least_bytes
        limits.enforce("file_bytes", self._dense_bytes, "the sparse constants, written out")
        value = dense_value(self._origin, sparse, held)
        (tensor,) = self.draft.append(Node(name, "Const", (), {"value": value}, quant=held.quant))
        self._define(name, tensor)

    def _require_plain(self, names: list[str]) -> None:
        for name in names:
            if not is_plain(self._origin.tensor(name)):
                raise ValueError(f"{name!r} is a variable, or no dense array of ordinary numbers")

    def _require_types(
        self, names: Sequence[str], results: Sequence[str], declared: Sequence[TensorType]
    ) -> None:
        for name, tensor, stated in zip(names, results, declared, strict=True):
            found = self.draft.type(tensor)
            # Files without shape signatures state 1 for the sizes that only a run can tell.
            pairs = zip(
                found.shape or (),
                stated.shape or (),
                strict=None not in (found.shape, stated.shape),
            )
            clash = any(differ(size, told) and told != 1 for size, told in pairs)
            if (found.dtype, found.quant) != (stated.dtype, stated.quant):
                raise ValueError(f"its operands give {found}, but the file states {stated}")
            if clash:  # LiteRT goes by the operands too; such a file is usually miscompiled
                self.misstated.append(
                    f"{name!r} comes out as {found}, but the file states {stated}"
                )

    def _carry(
        self, operator: Operator, inputs: list[str], outputs: list[str], declared: list[TensorType]
    ) -> Sequence[str]:
        label = f"tfl.{operator.label}" if operator.label in OPS else operator.label or "CUSTOM"
        bodies = self.other_subgraphs if subgraphs.calls_subgraph(operator) else b""
        # Kernels also go by which inputs are absent, and by the types of what they write.
        tensors, source = self._origin.subgraph.tensors, operator.source
        scratch = [declared_type(tensors[index], label) for index in listed(source.intermediates)]
        written = [(held.dtype, held.static_shape, held.quant) for held in declared + scratch]
        settings = subgraphs.settings(operator), bodies, tuple(map(bool, inputs)), tuple(written)
        opaque = Opaque(FORMAT, tuple(declared) or (_NOTHING,), operator, settings)
        operands = tuple(filter(None, inputs))
        results = self.draft.append(Node(label, label, operands, {}, tuple(outputs), opaque=opaque))
        self.kept.append(results[0])
        return results
