"""Rules, and the table in which built-in and users' rules stand side by side."""

import contextlib
import difflib
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias, get_args

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import OPS
from convlab.core.tensors import Array
from convlab.rewrite.site import Replacement, Site
from convlab.support.errors import RuleError

RuleFunction: TypeAlias = Callable[[Site], Replacement | None]
Kind: TypeAlias = Literal["exact", "lossy", "unsound"]


@dataclass(frozen=True, eq=False)
class Rule:
    """A rewrite that is tried at nodes of the ops in `at`, or once for each graph if that is empty.

    An "exact" rule keeps the values, up to float rounding. A "lossy" one changes them on purpose,
    and an "unsound" one is an exhibit of a fault. A rule that was fitted to a user's `samples` of
    the inputs holds for data like those only, so its steps are checked and replayed on them.
    """

    name: str
    function: RuleFunction = field(repr=False)
    at: tuple[str, ...]
    kind: Kind = "exact"
    samples: tuple[Mapping[str, Array], ...] = field(default=(), repr=False)

    @property
    def identity(self) -> str:
        """The function's docstring: its first line is the identity that the rule applies."""
        return inspect.getdoc(self.function) or ""

    @cached_property
    def source(self) -> str:
        with contextlib.suppress(OSError, TypeError):
            return inspect.getsource(self.function)
        return ""

    @property
    def built_in(self) -> bool:
        return (self.function.__module__ or "").startswith("convlab.")

    def sites(self, graph: Graph) -> Sequence[Node]:
        if not self.at:
            return graph.nodes[-1:]
        return [node for node in graph.nodes if node.op in self.at and not node.opaque]


RULES: dict[str, Rule] = {}
DEFAULT_RULES: list[str] = []  # the names that "default" stands for
HOUSEKEEPING: set[str] = set()
TAKEN_BACK_BY: dict[str, list[str]] = {}  # for a rule, the default ones that undo its steps


def rule(
    name: str | None = None, *, at: str | Iterable[str] = (), kind: Kind = "exact"
) -> Callable[[RuleFunction], Rule]:
    """Make a function a rule, by default named after it. Defining a name again replaces the rule.

    The function takes a `Site` and returns None where it is not relevant, or `site.replace(...)`.
    """
    ops = (at,) if isinstance(at, str) else tuple(at)
    if name is not None and not isinstance(name, str):
        raise RuleError('say where the rule is tried, as in @cl.rule(at="Relu")')
    if kind not in get_args(Kind):
        raise RuleError(f"expected a kind from {get_args(Kind)}, found {kind!r}")
    for op in ops:
        if op not in OPS:
            raise RuleError(f"no op is named {op!r}{_suggestion(op, OPS)}")

    def register(function: RuleFunction) -> Rule:
        new = Rule(name or function.__name__.replace("_", "-"), function, ops, kind)
        if new.name in RULES and RULES[new.name].built_in and not new.built_in:
            raise RuleError(f"{new.name!r} is a built-in rule; choose another name")
        RULES[new.name] = new
        return new

    return register


def find_rule(wanted: str | Rule) -> Rule:
    if isinstance(wanted, Rule):
        return wanted
    if wanted not in RULES:
        raise RuleError(f"no rule is named {wanted!r}{_suggestion(str(wanted), RULES)}")
    return RULES[wanted]


def _suggestion(name: str, known: Iterable[str]) -> str:
    near = difflib.get_close_matches(name, list(known), n=1, cutoff=0.5)
    return f"; did you mean {near[0]!r}?" if near else ""
