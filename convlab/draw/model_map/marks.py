"""What can be marked on a map. All of it is keyed by node name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from convlab.check import Comparison
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.device import Cost, Numerics
from convlab.draw.diagram import Diagram, Mark
from convlab.draw.labels import op_label
from convlab.draw.model_map.flow import own_name
from convlab.rewrite import Explanation, Trace
from convlab.support.text import count

_PREFIXES = ((1e9, " G"), (1e6, " M"), (1e3, " k"))


@dataclass(frozen=True, eq=False)
class Marks:
    """`notes` say why a node is marked, and `noun` what one mark is. `extent` are further nodes
    that belong to a mark. `amounts` are drawn as bars; a group has the `total` of its nodes'.
    """

    summary: str = ""
    kind: Mark = "site"
    noun: str = "mark"
    notes: Mapping[str, str] = field(default_factory=dict)
    extent: frozenset[str] = frozenset()
    amounts: Mapping[str, float] = field(default_factory=dict)
    total: Callable[[Iterable[float]], float] = sum
    spelled: Callable[[float], str] = str

    @property
    def marked(self) -> dict[str, Mark]:
        return dict.fromkeys([*self.notes, *self.extent], self.kind)

    def about(self, name: str) -> str:
        """A node's amount and note."""
        amount = f"{self.spelled(self.amounts[name])}." if name in self.amounts else ""
        return f"{amount} {self.notes.get(name, '')}".strip()


def chain_marks(graph: Graph) -> Marks:
    """Each BatchToSpaceND, with all that lies between it and a SpaceToBatchND."""
    phased: set[str] = set()  # tensors whose cells are dealt into phases
    plain: set[str] = set()
    notes = {}
    for node in graph.nodes:
        if closes := node.op == "BatchToSpaceND":
            notes[node.name] = "A chain ends here."
        inside = node.op == "SpaceToBatchND" or not (closes or phased.isdisjoint(node.inputs))
        (phased if inside else plain).update(node.outputs)
    members = graph.ancestors((graph.node(name).inputs[0] for name in notes), plain)
    summary = f"{count(len(notes), 'chain')}." if notes else "There is no chain."
    return Marks(summary, "site", "chain", notes, frozenset(node.name for node in members))


def match_marks(graph: Graph, nodes: Sequence[Node], words: str) -> Marks:
    """The nodes that have each of the words in their op or name.

    A joined name lists other layers too, so the rest of it counts only if nothing else matches.
    """
    wanted = words.lower().split()

    def matching(name_of: Callable[[Node], str]) -> list[str]:
        texts = {n.name: f"{n.op} {op_label(graph, n)} {name_of(n)}".lower() for n in nodes}
        return [name for name, text in texts.items() if all(word in text for word in wanted)]

    names = matching(own_name) or matching(lambda node: node.name)
    summary = f"{count(len(names), 'node')} with {words!r}."
    return Marks(summary, "site", "hit", dict.fromkeys(names, ""))


def refusal_marks(explanation: Explanation) -> Marks:
    reasons: dict[str, list[str]] = {}
    for refusal in explanation.refusals:
        failed = " ".join(map(str, dict.fromkeys(refusal.failed)))
        reasons.setdefault(refusal.site, []).append(f"{refusal.rule} is refused: {failed}.")
    summary = f"A rule is refused at {count(len(reasons), 'node')}."
    notes = {site: " ".join(sentences) for site, sentences in reasons.items()}
    return Marks(summary if notes else "No rule is refused.", "wrong", "refusal", notes)


def change_marks(trace: Trace) -> Marks:
    """The nodes of the last graph that some step made or changed."""
    graph = trace.graph
    rules: dict[str, dict[str, None]] = {}
    for step in trace.steps:
        for name in step.added:
            rules.setdefault(name, {})[step.rule] = None
    notes = {}
    for node in Diagram(graph).boxes:
        constants = (name for name in node.inputs if graph.tensor(name).constant)
        if by := {rule: None for name in (node.name, *constants) for rule in rules.get(name, ())}:
            notes[node.name] = f"Changed by {', '.join(by)}."
    summary = f"{count(len(trace.steps), 'step')} made or changed {count(len(notes), 'node')}."
    return Marks(summary, "changed", "change", notes)


def divergence_marks(comparison: Comparison, graph: Graph, second: bool) -> Marks:
    """On the first graph of a comparison, or on the second."""
    divergence = comparison.divergence
    if divergence is None:
        return Marks("They do not diverge." if comparison.agrees else "No divergence was located.")
    tensor = divergence.tensor.name_b if second else divergence.tensor.name_a
    between = divergence.nodes_b if second else divergence.nodes_a
    notes = {graph.node(tensor).name: divergence.summary} if tensor in graph else {}
    summary = "From the last agreement to the divergence."
    return Marks(summary, "wrong", "divergence", notes, frozenset(between))


def cost_marks(cost: Cost, measure: str) -> Marks:
    """`measure` is "multiply-adds" or "bytes moved"."""
    amounts = {
        name: counts.multiply_adds if measure == "multiply-adds" else counts.bytes_moved
        for name, counts in cost.nodes.items()
    }
    whole = sum(amounts.values())
    return Marks(
        f"{whole:,} {measure} in all. {cost.note}".strip(),
        amounts={name: amount for name, amount in amounts.items() if amount},
        spelled=lambda amount: f"{_rounded(amount)} · {_percent(amount / whole)}",
    )


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "<1%"


def _rounded(amount: float) -> str:
    unit, prefix = next((entry for entry in _PREFIXES if amount >= 0.9995 * entry[0]), (1, ""))
    return f"{amount / unit:.3g}{prefix}"


def error_marks(numerics: Numerics) -> Marks:
    """Each layer's own largest error. Those over the tolerance are marked."""
    over = f"Over the tolerance of {numerics.tolerance:g} steps"
    return Marks(
        f"Each layer's largest error of its own. {over}: {len(numerics.failed) or 'none'}.",
        "wrong",
        "layer",
        {layer.name: f"{over}." for layer in numerics.failed},
        amounts={layer.name: layer.alone.largest for layer in numerics.layers},
        total=max,
        spelled=lambda steps: f"{steps:.2f} steps",
    )
