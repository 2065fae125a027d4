"""What comparing two graphs gives. All of it is plain, immutable data."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from convlab.check.accuracy import Accuracy
from convlab.check.diagnosis import Divergence
from convlab.check.difference import TensorDiff, Tolerance, finite
from convlab.core.tensors import Array
from convlab.support.display import Displayed

Verdict: TypeAlias = Literal["identical", "close", "different", "inconclusive"]
Progress: TypeAlias = Callable[[str], None]  # told what is about to be done


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """Whether two graphs compute the same.

    `tensors` has a record for each output, after any inner tensor that decided the verdict.
    `inputs` and `inputs_b` are the sample that they come from, for the first and the second graph.
    A step that is proved needs no sample, and has none. `for_all_sizes` says that it is proved for
    every value of the free sizes. `accuracy` is measured between graphs of different precision.
    `transposed` are the inputs and outputs that were paired across layouts; `tensors` has the
    values of both in the first's layout.
    """

    verdict: Verdict
    finding: str
    evidence: Literal["proved", "tested"] = "tested"
    samples: int = 0
    tensors: tuple[TensorDiff, ...] = ()
    inputs: Mapping[str, Array] = field(default_factory=dict)
    inputs_b: Mapping[str, Array] = field(default_factory=dict)
    tolerance: Tolerance | None = None  # None: what rounding explains, element by element
    notes: tuple[str, ...] = ()
    divergence: Divergence | None = None
    for_all_sizes: bool = False
    accuracy: Accuracy | None = None
    transposed: tuple[tuple[str, str], ...] = ()

    @property
    def agrees(self) -> bool:
        return self.verdict in ("identical", "close")

    @property
    def worst(self) -> TensorDiff | None:
        """The output that differs most."""
        return max(self.tensors, key=lambda t: (not t.agrees, t.max_absolute or 0), default=None)

    @property
    def summary(self) -> str:
        """The verdict in a sentence, then the figures, the cause and any caveats."""
        cause = [self.divergence.summary] if self.divergence else []
        verdict = f"{self.verdict.capitalize()}: {self.finding}."
        return " ".join([verdict, *self.figures, *cause, *self.notes])

    @property
    def figures(self) -> list[str]:
        """Sentences on the worst output and its tolerance, and on the accuracy."""
        worst = self.worst
        measured = [str(output) for output in self.accuracy.outputs[:4]] if self.accuracy else []
        if worst is None or (measured and not np.any(finite(np.asarray(worst.allowed)))):
            return measured
        return [f"{worst}; {self._tolerance(worst)}.", *measured]

    def _tolerance(self, tensor: TensorDiff) -> str:
        if self.tolerance:
            return f"the tolerance is {self.tolerance}"
        allowed = finite(np.asarray(tensor.allowed))
        text = "the tolerance is what rounding explains"
        if not allowed.any():
            return text
        if tensor.step is None:
            return f"{text}, at most {allowed.max():.2g}"
        return f"{text}, at most {np.max(allowed / tensor.step):.3g} steps"

    def __repr__(self) -> str:
        others = [f"  {tensor}" for tensor in self.tensors if tensor is not self.worst]
        return "\n".join([textwrap.fill(self.summary, 100, break_long_words=False), *others])

    def to_dict(self) -> dict[str, Any]:
        """Everything but the arrays, as strict JSON takes it."""
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "evidence": self.evidence,
            "for_all_sizes": self.for_all_sizes,
            "samples": self.samples,
            "accuracy": self.accuracy and self.accuracy.to_dict(),
            "tolerance": dict(vars(self.tolerance)) if self.tolerance else "rounding",
            "inputs": {name: list(value.shape) for name, value in self.inputs.items()},
            "tensors": [tensor.to_dict() for tensor in self.tensors],
            "divergence": self.divergence and self.divergence.to_dict(),
            "transposed": [list(pair) for pair in self.transposed],
            "notes": list(self.notes),
        }
