"""Two whole models on the same inputs: for a proof, at sizes to test, and on a user's data."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache

import numpy.typing as npt

from convlab.cells.demands import demands
from convlab.cells.proof import Proof
from convlab.check.comparison import Comparison
from convlab.check.data import given_samples
from convlab.check.judge import Question
from convlab.check.pairing import Mismatch
from convlab.check.sampling import ORDINARY, made_up_feeds
from convlab.check.sizing import Binding, Instance, Part, Sizing, choose_sizes
from convlab.check.trial import Pair, Trial
from convlab.check.unknown_ops import side_effects
from convlab.core.graph import Graph
from convlab.core.tensors import TensorType, format_shape
from convlab.support.errors import ConvlabError, GraphError
from convlab.support.options import option


def at_common_sizes(a: Graph, b: Graph, pairs: Sequence[Pair]) -> tuple[Graph, Graph]:
    """Both graphs with each input size fixed that either one fixes."""
    shapes: dict[Pair, tuple[int | None, ...]] = {}
    for pair in pairs:
        known = [s for s in (a.type(pair[0]).shape, b.type(pair[1]).shape) if s is not None]
        if known:
            shapes[pair] = tuple(
                next((n for n in ns if isinstance(n, int)), None) for ns in zip(*known)
            )
    try:
        return _with(a, {x: s for (x, _), s in shapes.items()}), _with(
            b, {y: s for (_, y), s in shapes.items()}
        )
    except GraphError as error:
        raise Mismatch(f"no input sizes were found that both accept: {error}") from None


def _with(graph: Graph, shapes: Mapping[str, Sequence[int | None]]) -> Graph:
    changed = {n: s for n, s in shapes.items() if graph.node(n).attrs["shape"] != tuple(s)}
    return graph.with_shapes(changed) if changed else graph


def _named_alike(a: Graph, b: Graph, pairs: Sequence[Pair]) -> tuple[Graph, dict[str, str]]:
    """The second graph with the first's names for its inputs, and so for its free sizes."""
    names = {theirs: ours for ours, theirs in pairs if ours != theirs}
    if not names:
        return b, {}
    for name in {*names.values(), *a.inputs} - {theirs for _, theirs in pairs}:
        names[name] = f"{name} of the second"
    outputs = [names.get(name, name) for name in b.outputs]
    return Graph([node.renamed(names) for node in b.nodes], outputs), names


def proof_of(a: Graph, b: Graph, question: Question) -> Comparison | None:
    """The verdict, if all outputs can be proved equal."""
    types = [(a.type(ours), b.type(theirs)) for ours, theirs in question.inputs]
    if any((x.dtype, x.quant) != (y.dtype, y.quant) for x, y in types):
        return None
    sized, other = at_common_sizes(a, b, question.inputs)
    twin, names = _named_alike(sized, other, question.inputs)
    effects = [[node.output for node in side_effects(graph)] for graph in (sized, twin)]
    pairs = [(ours, names.get(theirs, theirs)) for ours, theirs in question.outputs]
    shared = {ours for ours, _ in question.inputs}
    own = (
        [n for n in g.ancestors([*g.outputs, *more]) if n.output not in shared]
        for g, more in zip((sized, twin), effects)
    )
    if len(effects[0]) != len(effects[1]) or not Proof(sized, twin, *own).holds(
        [*zip(*effects), *pairs]
    ):
        return None
    everywhere = sized is a and other is b
    shapes = ", ".join(format_shape(sized.type(ours).shape) for ours, _ in question.inputs)
    free = any(sized.type(ours).static_shape is None for ours in shared)
    scope = "all inputs and all sizes" if free and everywhere else f"all inputs of {shapes}"
    return Comparison(
        "identical",
        f"proved for {scope}, as both have the same taps",
        "proved",
        for_all_sizes=everywhere,
    )


def at_test_sizes(
    a: Graph, b: Graph, pairs: Sequence[Pair]
) -> tuple[list[tuple[Graph, Graph]], list[str]]:
    """Both graphs at fixed sizes that both accept, and what those sizes leave unreached."""
    a, b = at_common_sizes(a, b, pairs)
    types = {ours: a.type(ours) for ours, _ in pairs}
    if all(held.static_shape is not None for held in types.values()):
        return [(a, b)], []
    for name, held in types.items():
        if held.shape is None:
            raise ConvlabError(
                f"input {name!r} has no declared shape; give one with {option('shapes')}"
            )
    sizing = _sizing(a, b, pairs, both_run=True)
    found = [(one.a, one.b) for one in sizing.instances if isinstance(one.b, Graph)]
    if not found:
        raise ConvlabError(
            f"found no input sizes that both accept; give them with {option('shapes')}."
            f" {sizing.problem}"
        )
    return found, sizing.unreached


def refused_by_second(a: Graph, b: Graph, pairs: Sequence[Pair]) -> list[str]:
    """A note on free sizes that only the first graph accepts, which the tests leave out."""
    a, b = at_common_sizes(a, b, pairs)
    ours, theirs = (demands(*part) for part in _parts(a, b, pairs))
    for first, second, _ in () if theirs <= ours else _sizing(a, b, pairs, False).instances:
        if isinstance(second, GraphError):
            shapes = ", ".join(format_shape(first.type(name).shape) for name, _ in pairs)
            return [f"Only the first accepts inputs of {shapes}: {second}."]
    return []


def _parts(a: Graph, b: Graph, pairs: Sequence[Pair]) -> list[Part]:
    return [
        Part(graph, [node for node in graph.ancestors(graph.outputs) if node.op != "Placeholder"])
        for graph in (a, _named_alike(a, b, pairs)[0])
    ]


def _sizing(a: Graph, b: Graph, pairs: Sequence[Pair], both_run: bool) -> Sizing:
    def build(fixed: Mapping[str, TensorType], binding: Binding) -> Instance:
        shapes = {pair: fixed[pair[0]].static_shape or () for pair in pairs}
        ours = _with(a, {x: shape for (x, _), shape in shapes.items()})
        try:
            return Instance(ours, _with(b, {y: shape for (_, y), shape in shapes.items()}), binding)
        except GraphError as error:
            if both_run:
                raise
            return Instance(ours, error, binding)

    return choose_sizes({x: a.type(x) for x, _ in pairs}, _parts(a, b, pairs), build, both_run)


def on_data(
    a: Graph,
    b: Graph,
    question: Question,
    data: Mapping[str, npt.ArrayLike],
    made_up: Collection[str] = (),
) -> tuple[list[Trial], int]:
    """A trial for each batch of a user's data, and the number of samples in them."""
    pairs = [pair for pair in question.inputs if pair[0] not in made_up]
    others = [pair for pair in question.inputs if pair[0] in made_up]

    @cache
    def sized(*shapes: tuple[int, ...]) -> tuple[Graph, Graph]:
        try:
            first = _with(a, {ours: shape for (ours, _), shape in zip(pairs, shapes)})
        except GraphError as error:
            raise ConvlabError(f"the first graph does not accept this data: {error}") from None
        return at_test_sizes(first, b, question.inputs)[0][0]

    batches, samples = given_samples(a, b, pairs, data)
    trials = []
    for number, (ours, theirs) in enumerate(batches):
        graphs = sized(*(ours[name].shape for name, _ in pairs))
        more = made_up_feeds(*graphs, others, ORDINARY, question.seed, number)
        trials.append(question.trial(*graphs, (ours | more[0], theirs | more[1])))
    return trials, samples
