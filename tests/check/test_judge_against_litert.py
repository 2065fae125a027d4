"""The judge's verdicts on mutated graphs, held to what LiteRT's reference kernels compute.

For more graphs than the test takes: python -m tests.check.test_judge_against_litert COUNT [FIRST]
"""

import sys
from collections import Counter

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import convlab as cl
from convlab.check import Comparison
from convlab.formats.containers.flatbuffer import write
from tests.check.mutants import conv, grid, mutant
from tests.litert import REFERENCE

LOUDNESS = (1, 30, 0.1, 5)
FREE_SIZES = [(1, 7, 12), (2, 4, 9), (1, 9, 71), (3, 6, 8), (1, 5, 134)]


class Kernels:
    """A graph in LiteRT. It is only given sizes that it is well typed at, so it cannot abort."""

    def __init__(self, graph):
        self.graph = graph
        self.lite = Interpreter(
            model_content=write(graph),
            experimental_op_resolver_type=REFERENCE,
            experimental_preserve_all_tensors=True,  # its planner can reuse a tensor too early
        )

    def __call__(self, feeds):
        (entry,), (exit_,) = self.lite.get_input_details(), self.lite.get_output_details()
        x = feeds[self.graph.inputs[0]]
        self.lite.resize_tensor_input(entry["index"], x.shape, strict=True)
        self.lite.allocate_tensors()
        self.lite.set_tensor(entry["index"], x)
        self.lite.invoke()
        return self.lite.get_tensor(exit_["index"]).astype(float)


def runs_at(graph, shape):
    if graph.type(graph.inputs[0]).static_shape:
        return True
    try:
        sized = graph.with_shapes({graph.inputs[0]: shape})
    except cl.ConvlabError:
        return False
    return all(sized.type(node.output).least_bytes for node in sized.nodes)


def clearly_differ(a, b, seed):
    """On samples of this test's own, at sizes that both take: by 2 steps, or a part in 1000."""
    rng, held = np.random.default_rng(seed), a.graph.type("x")
    shapes = dict.fromkeys(
        tuple(n if isinstance(n, int) else free[axis] for axis, n in enumerate(held.shape))
        for free in FREE_SIZES
    )
    for shape in (s for s in shapes if runs_at(a.graph, s) and runs_at(b.graph, s)):
        for loudness in LOUDNESS:
            x = (rng.standard_normal(shape) * loudness).astype("float32")
            feeds = {"x": held.quant.quantize(x) if held.quant else x}
            ours, theirs = a(feeds), b(feeds)
            slack = 1 if held.quant else 1e-3 * max(np.abs(ours).max(), 0.1)
            if ours.shape != theirs.shape or np.abs(ours - theirs).max() > slack:
                return True
    return False


def shows(a, b, feeds):
    """Whether a witness holds in LiteRT."""
    takes = [runs_at(side.graph, feeds[side.graph.inputs[0]].shape) for side in (a, b)]
    if not all(takes):
        return any(takes)
    ours, theirs = a(feeds), b(feeds)
    return ours.shape != theirs.shape or not np.allclose(ours, theirs, 1e-6, 0)


def region(step):
    """Both sides of a step, from where its witness is fed to what it replaced."""
    ((old, new),) = step.replaced.items()
    fed = max(step.check.inputs, key=step.before.position)
    sides = (step.before, old), (step.after, new)
    return [Kernels(graph.cut([fed], [name])) for graph, name in sides]


def outcomes(seed, compare=cl.compare):
    """For `compare` and for `step.check`: the verdict, or what is false about it."""
    step, _, equal = mutant(seed)
    whole = Kernels(step.before), Kernels(step.after)
    verdicts = {"compare": compare(step.before, step.after), "step": step.check}
    agreed = any(verdict.agrees for verdict in verdicts.values())
    differ = agreed and clearly_differ(*whole, seed)
    for judge, verdict in verdicts.items():
        if verdict.verdict == "different":
            sides = whole if judge == "compare" else region(step)
            held = not equal and verdict.inputs and shows(*sides, verdict.inputs)
            yield judge, "different" if held else "FALSE ALARM"
        elif verdict.agrees:
            yield judge, "FALSE AGREEMENT" if differ else verdict.evidence
        else:
            yield judge, verdict.verdict


def test_no_false_agreement_and_no_false_alarm():
    found = {(seed, judge): said for seed in range(100) for judge, said in outcomes(seed)}
    assert not {case: said for case, said in found.items() if said.startswith("FALSE")}
    counts = Counter(found.values())
    assert min(counts["different"], counts["proved"], counts["tested"]) > 15
    assert counts["inconclusive"] < len(found) / 10


def test_a_clamp_that_a_pool_hides_on_ordinary_data_is_found():
    def pooled(low):
        b = cl.Builder()
        y = b.op("Maximum", b.input((1, 8, 9, 1)), np.float32(low))
        return b.build(
            b.op("MaxPool", y, ksize=(1, 4, 4, 1), strides=(1, 4, 4, 1), padding="VALID")
        )

    found = cl.compare(pooled(-1), pooled(0))
    assert found.verdict == "different"
    assert shows(Kernels(pooled(-1)), Kernels(pooled(0)), found.inputs)


def test_an_int8_layer_whose_difference_a_later_one_undoes_is_no_witness():
    def layers(activation):
        b, settings = cl.Builder(), ((2, 3), (1, 1), (1, 3), "VALID", True, activation, 6)
        y = conv(b, b.input((1, 4, 12, 3), quant=grid(1 / 32)), *settings, "plain", 1, "usual")
        return b.build(b.op("Relu6", b.transpose(y, (0, 2, 1, 3)), quant=b.type(y).quant))

    a, b = layers(None), layers("Relu")
    assert not clearly_differ(Kernels(a), Kernels(b), 0)
    assert cl.compare(a, b).verdict != "different"


@pytest.mark.parametrize(("mode", "most"), [("SYMMETRIC", 2), ("REFLECT", 1)])
def test_a_mirror_that_litert_refuses_is_ill_typed(mode, most):
    def mirrored(length):
        b = cl.Builder()
        return b.build(
            b.op("MirrorPad", b.input((1, length, 1)), [(0, 0), (0, 2), (0, 0)], mode=mode)
        )

    kernels, least = Kernels(mirrored(None)), 4 - most
    assert kernels({"x": np.ones((1, least, 1), "float32")}).size == least + 2
    assert runs_at(kernels.graph, (1, least, 1)) and not runs_at(kernels.graph, (1, least - 1, 1))
    with pytest.raises(RuntimeError):
        kernels({"x": np.ones((1, least - 1, 1), "float32")})


def test_a_judge_that_always_says_the_same_is_found_out():
    def agree(a, b):
        return Comparison("identical", "")

    def object_(a, b):
        return Comparison("different", "", inputs=cl.run(a, outputs=a.inputs))

    for judge, fault in (agree, "FALSE AGREEMENT"), (object_, "FALSE ALARM"):
        assert any(("compare", fault) in outcomes(seed, judge) for seed in range(20))


def main(count, first=0):
    counts = Counter()
    for done, seed in enumerate(range(first, first + count), 1):
        try:
            found = list(outcomes(seed))
        except Exception as error:
            found = [("either", f"ERROR {type(error).__name__}: {error}"[:200])]
        counts.update(found)
        for judge, said in found:
            if said[0].isupper():
                print(f"seed {seed}, {mutant(seed).change}: {said} of {judge}", flush=True)
        if done % 1000 == 0 or done == count:
            print(done, dict(sorted(counts.items())), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
