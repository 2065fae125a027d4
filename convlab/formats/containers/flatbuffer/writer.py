"""Writing a graph as a .tflite file, with all that its source file had around it."""

import warnings
from collections.abc import Sequence
from typing import Any

from convlab.core.graph import Graph
from convlab.formats.containers.flatbuffer.carried import FORMAT, Origin
from convlab.formats.containers.flatbuffer.encoding import changed, listed, pack, schema, text
from convlab.formats.containers.flatbuffer.lowering import lower
from convlab.formats.containers.flatbuffer.operators import Step, operators
from convlab.formats.containers.flatbuffer.options import default_options, encode_options
from convlab.formats.containers.flatbuffer.sparse import dense_value, sparse_operand
from convlab.formats.containers.flatbuffer.tensors import (
    TYPE_CODES,
    declared_type,
    encoded_tensor,
    is_plain,
)
from convlab.formats.containers.flatbuffer.versions import Versions
from convlab.formats.dialects.litert.table import BIAS_OPERAND, BUILTINS
from convlab.support.errors import ConvlabWarning, FormatError
from convlab.support.options import option

# Metadata that refers to tensors or operators by number, and would be wrong in the new file.
_NUMBERED = ("OfflineMemoryAllocation", "model_control_dependencies", "debug_metadata")
_OUTSIDE = "buffer_location"  # says that the weights lie behind the flatbuffer
_MIN_RUNTIME, _MIN_RUNTIME_BYTES = "min_runtime_version", 16

# Options with no bearing on convlab's ops. Those of the source file take precedence.
_PREFERENCES = {"asymmetricQuantizeInputs": True, "potScaleInt16": False, "quantizedBiasType": 0}


def write(graph: Graph) -> bytes:
    origin: Origin = graph.metadata.get(FORMAT) or Origin()
    for name in graph.inputs:
        if graph.type(name).shape is None:
            raise FormatError(
                f"a .tflite states the rank of input {name!r}; give it with {option('shapes')}"
            )
    return _Writer(lower(graph, origin), origin).file()


class _Writer:
    def __init__(self, graph: Graph, origin: Origin) -> None:
        self._graph, self._origin = graph, origin
        self._buffers: dict[bytes, int] = {b"": 0}
        self._codes: dict[tuple[int, bytes | None, int], int] = {}
        self._tensors: list[Any] = []
        self._operators: list[Any] = []
        self._indices: dict[str, int] = {}
        self._versions = Versions(origin)

    def file(self) -> bytes:
        graph, model = self._graph, self._origin.model
        inputs = [self._index(name) for name in graph.inputs]
        for step in operators(graph, self._origin):
            encoded = self._operator(step)
            self._operators.append(encoded)
        outputs = [self._index(name) for name in graph.outputs]
        main = changed(
            schema.SubGraphT(),
            name=self._origin.subgraph.name,
            tensors=self._tensors,
            inputs=inputs,
            outputs=outputs,
            operators=self._operators,
        )
        subgraphs = [
            main if index == self._origin.index else self._carried_subgraph(subgraph)
            for index, subgraph in enumerate(model.subgraphs)
        ]
        written = changed(
            model,
            subgraphs=subgraphs,
            operatorCodes=[_operator_code(*key) for key in self._codes],
            metadata=self._metadata(),
            metadataBuffer=[self._carried_buffer(i) for i in listed(model.metadataBuffer)] or None,
            signatureDefs=[self._signature(given) for given in listed(model.signatureDefs)],
        )
        return pack(written, list(self._buffers), self._origin.appended)

    def _buffer(self, data: bytes) -> int:
        return self._buffers.setdefault(data, len(self._buffers))

    def _carried_buffer(self, index: int) -> int:
        return self._buffer(self._origin.data(index))

    def _carried_tensor(self, tensor: Any) -> Any:
        return changed(tensor, buffer=self._carried_buffer(tensor.buffer))

    def _code(self, number: int, custom: bytes | None, version: int) -> int:
        return self._codes.setdefault((number, custom, version), len(self._codes))

    def _carried_operator(self, source: Any, **fields: Any) -> Any:
        for kind in ("builtinOptions", "builtinOptions2"):
            if getattr(source, f"{kind}Type") and getattr(source, kind) is None:
                raise FormatError("an operator's options are newer than ai-edge-litert; upgrade it")
        code = self._origin.model.operatorCodes[source.opcodeIndex]
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        index = self._code(number, code.customCode, code.version)
        return changed(source, opcodeIndex=index, debugMetadataIndex=-1, **fields)

    def _carried_subgraph(self, subgraph: Any) -> Any:
        return changed(
            subgraph,
            tensors=[self._carried_tensor(tensor) for tensor in listed(subgraph.tensors)],
            operators=[self._carried_operator(source) for source in listed(subgraph.operators)],
            debugMetadataIndex=-1,
        )

    def _append(self, tensor: Any) -> int:
        self._tensors.append(tensor)
        return len(self._tensors) - 1

    def _index(self, name: str) -> int:
        """The number of a tensor, which is added at its first use."""
        if name not in self._indices:
            node, original = self._graph.node(name), self._origin.tensor(name)
            if original and not is_plain(original) and node.opaque:
                tensor = self._carried_tensor(original)
            else:
                tensor = encoded_tensor(self._graph.type(name), name, original)
            self._indices[name] = self._append(tensor)
            if node.op == "Const" and not self._densify(name):
                tensor.buffer = self._buffer(node.attrs["value"].tobytes())
        return self._indices[name]

    def _densify(self, name: str) -> bool:
        """Add the operator that gave this constant in the source file, if it is unchanged."""
        operator, held = self._origin.operators.get(name), self._graph.type(name)
        sparse = operator and sparse_operand(self._origin, operator)
        if not operator or not sparse or declared_type(self._origin.tensor(name), name) != held:
            return False
        value = self._graph.node(name).attrs["value"]
        if dense_value(self._origin, sparse, held).tobytes() != value.tobytes():
            return False
        ends = {
            "inputs": [self._append(self._carried_tensor(sparse))],
            "outputs": [self._indices[name]],
        }
        self._operators.append(self._carried_operator(operator.source, **ends))
        return True

    def _operator(self, step: Step) -> Any:
        name, source = step.operator.name, step.operator.source
        inputs = [self._index(tensor) for tensor in step.inputs]
        if source:
            present, originals = iter(inputs), self._origin.subgraph.tensors
            scratch = [self._carried_tensor(originals[i]) for i in listed(source.intermediates)]
            return self._carried_operator(
                source,
                inputs=[next(present) if index >= 0 else -1 for index in listed(source.inputs)],
                outputs=[self._index(n) for n in step.outputs[: len(listed(source.outputs))]],
                intermediates=[self._append(tensor) for tensor in scratch] or None,
            )
        options, types = self._options(step), [self._graph.type(n) for n in step.inputs]
        output = step.outputs[0]
        needed = self._versions.choose(name, output, options, types, self._graph.type(output))
        kind = f"{BUILTINS[name].options}Options" if options else "NONE"
        return changed(
            schema.OperatorT(),
            opcodeIndex=self._code(getattr(schema.BuiltinOperator, name), None, needed),
            inputs=inputs + [-1] * (name == "FULLY_CONNECTED" and len(inputs) == 2),
            outputs=[self._index(tensor) for tensor in step.outputs],
            builtinOptionsType=getattr(schema.BuiltinOptions, kind),
            builtinOptions=options,
        )

    def _options(self, step: Step) -> Any:
        options = default_options(step.operator.name)
        if options is None:
            return None
        earlier = getattr(self._origin.operators.get(step.outputs[0]), "options", None)
        kept = {
            key: getattr(earlier, key, default)
            for key, default in _PREFERENCES.items()
            if hasattr(options, key)
        }
        if "quantizedBiasType" in kept:
            kept["quantizedBiasType"] = self._bias_type(step, kept["quantizedBiasType"])
        return changed(options, **kept, **encode_options(step.operator.name, step.attrs))

    def _bias_type(self, step: Step, stated: int) -> int:
        """LiteRT reads the bias as this type. If none is stated, int16 layers take it for int64."""
        biases = step.inputs[BIAS_OPERAND[step.operator.name] :]
        result = self._graph.type(step.outputs[0])
        if not result.quant:
            return 0
        if not biases:
            return stated
        dtype = self._graph.type(biases[0]).dtype
        return TYPE_CODES[dtype] if stated or (result.dtype, dtype) == ("int16", "int32") else 0

    def _metadata(self) -> list[Any]:
        entries, stated_runtime = [], ""
        for entry in listed(self._origin.model.metadata):
            if (name := text(entry.name)) in _NUMBERED:
                message = f"the metadata {name} describes the old operators and is left out"
                warnings.warn(message, ConvlabWarning, stacklevel=2)
            elif name == _MIN_RUNTIME:
                stated_runtime = text(self._origin.data(entry.buffer)).rstrip("\0")
                needed = self._versions.min_runtime(stated_runtime).encode()
                buffer = self._buffer(needed.ljust(_MIN_RUNTIME_BYTES, b"\0"))
                entries.append(changed(entry, buffer=buffer))
            elif name != _OUTSIDE:
                entries.append(changed(entry, buffer=self._carried_buffer(entry.buffer)))
        self._versions.warn_of_rises(stated_runtime)
        return entries

    def _signature(self, signature: Any) -> Any:
        if signature.subgraphIndex != self._origin.index:
            return signature
        return changed(
            signature,
            inputs=self._ends(listed(signature.inputs), self._graph.inputs),
            outputs=self._ends(listed(signature.outputs), self._graph.outputs),
        )

    def _ends(self, entries: list[Any], names: Sequence[str]) -> list[Any]:
        """A signature's entries for these tensors. Those that a cut made go by their own names."""
        main = self._origin.subgraph
        present = {self._origin.indices.get(name): name for name in names}
        ends = {e.name: present[e.tensorIndex] for e in entries if e.tensorIndex in present}
        old = {*listed(main.inputs), *listed(main.outputs)}
        ends |= {name.encode(): name for name in names if self._origin.indices.get(name) not in old}
        return [
            changed(schema.TensorMapT(), name=key, tensorIndex=self._index(name))
            for key, name in ends.items()
        ]


def _operator_code(number: int, custom: bytes | None, version: int) -> Any:
    return changed(
        schema.OperatorCodeT(),
        builtinCode=number,
        deprecatedBuiltinCode=min(number, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES),
        customCode=custom,
        version=version,
    )
