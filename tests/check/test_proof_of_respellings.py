"""Other spellings of a convolution are proved, and nothing that is a slip away from one is."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import convlab as cl
from convlab.cells.proof import Proof
from convlab.core.samples import sample_inputs
from convlab.hunting import FAMILIES

RULES = {
    "transposed-as-convolution": "decoders",
    "transposed-as-depth-to-space": "decoders",
    "recover-dilation": "transposed-chains",
    "fill-dilation": "stored-filters",
    "split-groups": "stored-filters",
}


def slips(node, rng):
    """The node with one number changed, or two of them exchanged."""
    if node.op == "Const" and node.attrs["value"].dtype == "int32":
        value = node.attrs["value"].copy()
        i, j = rng.randrange(value.size), rng.randrange(value.size)
        moved = value.copy()
        moved.flat[i] += 1
        moved.flat[j] -= 1
        value.flat[i], value.flat[j] = value.flat[j], value.flat[i]
        yield from (replace(node, attrs={"value": new}) for new in (value, moved))
    if flat := list(node.attrs.get("explicit_paddings", ())):
        at, by = 2 * rng.randrange(len(flat) // 2), rng.choice([-1, 1])
        flat[at : at + 2] = flat[at] + by, flat[at + 1] - by
        yield replace(node, attrs={**node.attrs, "explicit_paddings": flat})
    if node.op in ("ReverseV2", "Transpose"):
        yield cl.Node(node.name, "Identity", node.inputs[:1])
    if node.op == "ConcatV2":
        yield replace(node, inputs=(*node.inputs[-2::-1], node.inputs[-1]))
    if node.op == "Pad":
        yield replace(node, op="MirrorPad", attrs={"mode": "SYMMETRIC"})


def with_one_slip(step, rng):
    for name in step.added:
        for wrong in slips(step.after.node(name), rng):
            nodes = [wrong if node.name == name else node for node in step.after.nodes]
            try:
                yield cl.Graph(nodes, step.after.outputs, step.after.inputs)
            except cl.ConvlabError:
                continue


def are_equal(step, after):
    (old, new), feeds = next(iter(step.replaced.items())), sample_inputs(step.before)
    try:
        want, got = cl.run(step.before, feeds, outputs=[old]), cl.run(after, feeds, outputs=[new])
    except cl.ConvlabError:
        return False
    return want[old].shape == got[new].shape and np.allclose(want[old], got[new], 1e-4, 1e-4)


def outcomes(rule, count, seed=0):
    rng, seen = random.Random(seed), Counter()
    for graph in FAMILIES[RULES[rule]].samples(count, seed):
        if graph.type("x").static_shape is None or len(graph.type("x").shape) > 4:
            continue  # failing to prove those takes long
        for step in cl.explain(graph, rule).steps:
            seen["right", step.check.evidence == "proved"] += 1
            for after in with_one_slip(step, rng):
                if not are_equal(step, after):
                    own = map(graph.node, step.removed), map(after.node, step.added)
                    proved = Proof(graph, after, *own).holds(step.replaced.items())
                    assert not proved, (graph, after)
                    seen["wrong", proved] += 1
    return seen


@pytest.mark.parametrize("rule", RULES)
def test_steps_are_proved_and_their_slips_are_not(rule):
    seen = outcomes(rule, 10 if rule == "transposed-as-convolution" else 40)
    assert seen["right", True] > seen["right", False] and seen["wrong", False] > 3, seen


def test_a_reshape_that_fits_some_batches_only_is_not_proved():
    b = cl.Builder()
    x = b.input((None, 32))
    back = b.op("Reshape", b.op("Reshape", x, [-1, 35]), [-1, 32])
    assert not Proof(b.build(x), b.build(back), [], b.added[1:]).holds([(x, back)])


def test_a_sum_with_some_terms_missing_or_twice_is_not_the_whole():
    b = cl.Builder()
    x, w = b.input((1, 1, 4, 1)), b.weights((1, 4, 1, 1))
    whole = b.conv(x, w, stride=(1, 2), padding="SAME", transposed=True)
    step = cl.apply(b.build(whole), "transposed-as-convolution")
    assert step.check.evidence == "proved"
    for kept in ([0, 1, 2], [0, 1, 2, 3, 3]):
        c = cl.Builder(base=b.build(whole))
        taken = (
            c.op("GatherV2", w, kept, 1)
            if kept[3:]
            else c.crop(w, [(0, 0), (0, 1), (0, 0), (0, 0)])
        )
        part = c.conv(
            x, taken, stride=(1, 2), padding=[(0, 0), (1, len(kept) - 3)], transposed=True
        )
        other = c.build(part)
        assert other.type(part) == b.type(whole)
        assert not Proof(b.build(whole), other, b.added[2:], c.added).holds([(whole, part)])
