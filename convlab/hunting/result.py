"""What a hunt found, and how hard it looked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from convlab.core.graph import Graph
from convlab.core.tensors import Array
from convlab.hunting.export import pytest_function
from convlab.hunting.finding import Finding
from convlab.rewrite import Rule, Step
from convlab.support.display import Displayed
from convlab.support.errors import RuleError


@dataclass(frozen=True, eq=False, repr=False)
class Hunt(Displayed):
    """The counts are of distinct graphs, those met while shrinking included.

    `graph`, `step`, `inputs`, `tensor` and `cell` describe the smallest counterexample. They are
    None if there is none; a rule that raised has no step, and a changed shape has no wrong cell.
    """

    definition: Rule
    families: tuple[str, ...]
    tried: int
    fired: int  # graphs that the rule rewrote
    refused: int  # other graphs, on which a condition failed
    refusals: Mapping[str, int]  # how many graphs each condition turned away, the most first
    finding: Finding | None = None
    interrupted: bool = False
    inconclusive: int = 0  # of the graphs that it rewrote, those on which a fault could hide

    @property
    def rule(self) -> str:
        return self.definition.name

    @property
    def verdict(self) -> Literal["wrong", "broken", "never applied", "no fault found"]:
        """A "wrong" rule changes the result; a "broken" one raises or builds an ill-typed graph."""
        if self.finding:
            return "broken" if self.finding.kind == "error" else "wrong"
        return "no fault found" if self.fired else "never applied"

    @property
    def graph(self) -> Graph | None:
        return self.finding.graph if self.finding else None

    @property
    def step(self) -> Step | None:
        return self.finding.step if self.finding else None

    @property
    def inputs(self) -> Mapping[str, Array] | None:
        return self.finding.inputs if self.finding else None

    @property
    def tensor(self) -> str | None:
        """The output that differs. It has this name before and after the step."""
        return self.finding.tensor if self.finding else None

    @property
    def cell(self) -> tuple[int, ...] | None:
        return self.finding.cell if self.finding else None

    @property
    def summary(self) -> str:
        graphs = f"{self.tried} graphs ({', '.join(self.families)})"
        counts = f"It fired on {self.fired} of {graphs} and refused {self.refused}."
        if self.inconclusive and not self.finding:
            counts += f" On {self.inconclusive} the check was inconclusive."
        if self.tried == 1 and self.finding:  # such as one case of a sweep
            counts = ""
        counts += " The search was interrupted." * self.interrupted
        if self.finding:
            return f"{self.rule} is {self.verdict}: {self.finding.problem}. {counts}".strip()
        if self.fired:
            return f"No fault found in {self.rule}, which is a test and no proof. {counts}"
        advice = "Give it a family in which its pattern occurs."
        if self.refusals:
            advice = f"The condition that failed most often: {next(iter(self.refusals))}."
        return f"{self.rule} never applied, so nothing is known about it. {counts} {advice}"

    def to_pytest(self) -> str:
        """The source of a test that fails on the counterexample until the rule is mended."""
        if self.finding is None:
            raise RuleError(f"there is no counterexample to export. {self.summary}")
        return pytest_function(self.definition, self.finding)

    def __repr__(self) -> str:
        if self.finding is None:
            return self.summary
        parts = [self.summary, f"Before:\n{self.graph}"]
        if self.step:
            parts.append(f"After {self.step}\n{self.step.after}")
        parts += [f"{name} = {value.tolist()}" for name, value in self.finding.values.items()]
        return "\n\n".join([*parts, self.finding.traceback]).strip()
