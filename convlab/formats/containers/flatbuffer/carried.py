"""What a graph carries from the file that it was read from to the one that it is written to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from convlab.formats.containers.flatbuffer.encoding import Appended, changed, schema, text

FORMAT = "tflite"

_BUILTINS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


@dataclass(frozen=True)
class Operator:
    """One of LiteRT's operators, apart from its tensors. It is an opaque node's payload."""

    name: str  # such as CONV_2D
    options: Any = None
    code: Any = None  # the file's OperatorCodeT and OperatorT, if the operator is carried untouched
    source: Any = None

    @staticmethod
    def of(code: Any, source: Any) -> "Operator":
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        name = _BUILTINS.get(number, f"BUILTIN_{number}")
        return Operator(name, source.builtinOptions, code, source)

    @property
    def label(self) -> str:
        return text(self.code.customCode) if self.name == "CUSTOM" else self.name


def _new_model() -> Any:
    signature = changed(schema.SignatureDefT(), signatureKey=b"serving_default")
    return changed(
        schema.ModelT(),
        version=3,
        description=b"Written by convlab.",
        subgraphs=[changed(schema.SubGraphT(), name=b"main", tensors=[])],
        signatureDefs=[signature],
    )


@dataclass(frozen=True, eq=False)
class Origin:
    """The file, kept in a graph's metadata. The default stands in for a graph from elsewhere."""

    model: Any = field(default_factory=_new_model)
    appended: Appended = ()
    indices: Mapping[str, int] = field(default_factory=dict)  # of the subgraph's tensors
    operators: Mapping[str, Operator] = field(default_factory=dict)  # by their first output
    index: int = 0  # of the subgraph that was read

    @property
    def subgraph(self) -> Any:
        return self.model.subgraphs[self.index]

    def tensor(self, name: str) -> Any:
        """The file's tensor of this name, or None."""
        return self.subgraph.tensors[self.indices[name]] if name in self.indices else None

    def data(self, buffer: int) -> bytes:
        stored = self.model.buffers[buffer].data
        return b"" if stored is None else bytes(stored)

    def had(self, name: str, operator: str) -> bool:
        """Whether this operator computed the tensor in the file."""
        return name in self.operators and self.operators[name].name == operator
