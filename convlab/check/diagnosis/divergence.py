"""Where two graphs part, and why."""

from dataclasses import dataclass
from typing import Any

from convlab.check.difference import TensorDiff


@dataclass(frozen=True, eq=False)
class Divergence:
    """The first tensors that differ, the last before them that agree, and what lies between.

    `depends_on_data` is true if the cause is a range that does not suit these inputs. Made-up
    samples cannot establish such a fault.
    """

    tensor: TensorDiff
    last_agreed: tuple[tuple[str, str], ...]
    nodes_a: tuple[str, ...]
    nodes_b: tuple[str, ...]
    causes: tuple[str, ...]
    depends_on_data: bool = False
    channels_first: bool = False  # in the first graph, whose layout `tensor` has

    @property
    def summary(self) -> str:
        return f"They first diverge at {self.tensor.title}: {'; '.join(self.causes)}."

    def to_dict(self) -> dict[str, Any]:
        return {
            "summary": self.summary,
            "tensor": self.tensor.to_dict(),
            "last_agreed": [list(pair) for pair in self.last_agreed],
            "nodes": [list(self.nodes_a), list(self.nodes_b)],
            "causes": list(self.causes),
            "depends_on_data": self.depends_on_data,
        }
