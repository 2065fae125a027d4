"""What each lesson states, checked in its kernel after its last cell. `n` has its variables.

`says(name)` is the answer that a prediction counts as right.
"""

import itertools

import numpy as np

import convlab as cl
from convlab import course
from convlab.course.predictions import PREDICTIONS


def says(name):
    return PREDICTIONS[name].answer.replace("−", "-")


def listed(values):
    return ", ".join(f"{value:g}" for value in np.ravel(values))


def slide(x, w, stride=1, dilation=1, padding=(0, 0)):
    """The two formulas of lesson 1, as a plain loop."""
    (front, back), span = padding, (len(w) - 1) * dilation + 1
    cells = dict(enumerate(x))
    return [
        sum(cells.get(i * stride + k * dilation - front, 0) * tap for k, tap in enumerate(w))
        for i in range((front + len(x) + back - span) // stride + 1)
    ]


def output(graph, x):
    shape = graph.type(graph.inputs[0]).shape
    return cl.run(graph, {graph.inputs[0]: np.reshape(x, shape)})[graph.outputs[0]].ravel().tolist()


def ops(graph):
    return [node.op for node in graph.nodes if node.op not in ("Placeholder", "Const")]


def moved(x, block, paddings=(0, 0), crops=None):
    b = cl.Builder()
    y = b.space_to_batch(b.input((1, *np.shape(x), 1)), block, [paddings] * np.ndim(x))
    y = b.batch_to_space(y, block, [crops]) if crops else y
    return cl.run(b.build(y), {"x": np.asarray(x)[None, ..., None]})[y]


def lesson_00(n):
    rules = [step.rule for step in n.trace.steps]
    assert rules[:4] == ["tidy", *["recover-dilation"] * 3]
    assert all(rule.startswith(("fuse", "fold")) for rule in rules[4:])
    assert ops(n.trace.graph) == ["_FusedConv2D"] * 3


def lesson_01(n):
    assert says("spelled-cell") == listed(slide(n.x, n.w)[2]) and len(slide(n.x, n.w)) == 5
    assert slide(n.x, n.w, padding=(1, 1))[0] == 12
    assert says("causal-cell") == listed(slide(n.x, n.w, padding=(2, 0))[3])
    assert says("stride-output") == listed(slide(n.x, n.w, stride=2))
    assert slide(n.x, n.w, dilation=2) == [135, 246, 357] and says("dilated-length") == "3"
    for options in itertools.product((1, 2, 3), (1, 2), [(0, 0), (3, 1)]):
        shown = course.window(n.x, n.w, **dict(zip(("stride", "dilation", "padding"), options)))
        assert repr(shown) == f"y = {list(map(float, slide(n.x, n.w, *options)))}"
    side = len(slide(n.image[0], n.edges[0], dilation=2))
    assert says("dilated-image") == f"{side}×{side}"

    def field(*rates):
        return {int(np.dot(taps, rates)) for taps in itertools.product(range(3), repeat=3)}

    assert field(1, 2, 4) == set(range(int(says("doubling-field"))))
    assert max(field(2, 2, 2)) + 1 == 13 and says("gridded-field") == listed(len(field(2, 2, 2)))


def lesson_02(n):
    assert says("third-phase") == listed(moved(range(1, 10), 3)[1])
    assert says("front-padding") == listed(moved(n.x, 2, (1, 0))[0])
    assert says("cropped-length") == listed(moved(n.x, 2, (2, 1), (1, 2)))
    assert "2, " + says("image-phase") == listed(moved(n.image, 2)[1])
    assert (listed(n.rows[0]), listed(n.rows[1])) == ("1, 3", says("batch-order"))


def lesson_03(n):
    w = [100, 10, 1]
    assert says("chain-output") == listed(output(n.chain(), n.x)) == listed(slide(n.x, w, 1, 2))
    assert output(n.cropped.before, n.x) == slide(n.x, w, 1, 2, (1, 2))
    assert says("chain-padding") == "(1, 2)"
    first, second = cl.example("classic-1"), n.second.before
    assert first.type("x").shape[1] == 9 and "padding 3 minus crop 1" in repr(cl.optimize(first))
    padded, bare = second.type("pad").shape, second.type("squeeze").shape
    assert says("inner-pad") == listed(np.prod(padded) - np.prod(bare))
    assert second.known(second.node("batch_to_space").inputs[2]).tolist() == [[0, 2]]
    third = cl.apply(cl.example("classic-3"), "recover-dilation")
    assert third.check.verdict == "identical" and says("inner-bias") == "Yes, as it is"
    one_d, back = "ExpandDims Conv2D Squeeze", "BatchToSpaceND BiasAdd"
    table = [f"{one_d} {back}", f"{one_d} Pad {back}", f"{one_d} BiasAdd BatchToSpaceND"]
    for number, row in enumerate([*table, f"Conv2D Pad {back}", f"Conv2D {back}"], 1):
        assert ops(cl.example(f"classic-{number}")) == ["SpaceToBatchND", *row.split()]
    assert (n.at_8.verdict, n.at_any.verdict) == ("identical", "different")
    for length in range(3, 40):
        x = np.arange(1, length + 1)
        same, other = (output(n.halving(length, padding), x) for padding in ("SAME", [(0, 1)]))
        assert (same == other) == (length % 2 == 0) and "odd" in says("free-length")
    assert n.free.check.for_all_sizes and "all sizes" in n.free.check.summary
    assert says("inner-stride") == listed(output(n.strided, n.x))
    assert [refusal.rule for refusal in cl.explain(n.strided).refusals] == ["recover-dilation"]


def lesson_04(n):
    before, after = cl.cost(n.layer).total, cl.cost(n.fused.graph).total
    assert (before[:3], after[:3]) == ((3, 144, 424), (1, 144, 168))
    assert says("fusion-saves") == "The bytes moved"
    assert ops(n.swapped) == ["_FusedConv2D", "BiasAdd"] and says("bias-after-relu") == "No"
    assert "fuse-bias" in [refusal.rule for refusal in cl.explain(n.swapped).refusals]
    _, weights, bias = map(n.folding.after.known, n.folding.after.node("y").inputs)
    assert (listed(weights), listed(bias)) == ("3, 6", says("folded-bias"))
    assert "mean[0]" in course.follow(n.folding, (0, 0, 0, 0)).html
    assert "all within tolerance" in n.tenth.summary and "none of them" in n.tenth._repr_html_()
    assert says("float-order") == listed((n.big + n.one) - n.big) and np.spacing(n.big) == 8
    assert cl.compare(n.layer, n.fused.graph).verdict == "identical"
    assert (n.doubled.verdict, n.tenth.verdict, says("exact-factor")) == ("identical", "close", "2")
    assert {step.check.evidence for step in cl.optimize(n.normed).steps} == {"proved", "tested"}


def lesson_05(n):
    a, b = n.comparison.worst.a, n.comparison.worst.b
    assert a.shape == b.shape == (1, 8, 8, 2) and (abs(a - b) > 1e-4).all()
    assert says("symptom") == "All of them"
    assert n.original.type(n.original.node("conv").inputs[1]).shape[:3] == (3, 3, 2)  # 18 products
    right, wrong = output(n.small, n.x), output(n.wrong.after, n.x)
    assert (right[2], listed(wrong[2])) == (13, says("wrong-cell")) and wrong[:-2] == right[2:]
    assert output(n.blank.before, n.x) == output(n.blank.after, n.x) and says("blind-test") == "No"
    assert n.blind.verdict == "inconclusive"
    assert len(right) == n.x.size and says("missing-condition").startswith("Paddings minus crops")
    held = {"kernel": 3, "stride": 1, "crop_back": 0}
    assert n.swept.view == ("pad_front", "pad_back", {k: str(v) for k, v in held.items()})
    shown = {
        (case.parameters["pad_front"], case.parameters["pad_back"]): case.outcome
        for case in n.swept.cases
        if held.items() <= case.parameters.items()
    }
    assert [at for at in shown if shown[at] == "right"] == [(0, 0), (2, 2)] and len(shown) == 49
    assert says("swept-paddings") == "2"
    assert {sum(at) for at in shown if shown[at] == "wrong values"} == {4}
    assert cl.compare(n.original, n.repaired).agrees
    for graph in (n.small, cl.example("ignored-stride")):
        assert cl.converter_report(graph)[0].converter == "miscompiles"
    causal = cl.load(cl.sample_model("keras_tcn.pb")).with_shapes({"x": (1, 32, 2)})
    assert {report.converter for report in cl.converter_report(causal)} == {"recovers"}


def lesson_06(n):
    assert "Mul" in ops(cl.optimize(n.graph).graph)
    trace = cl.optimize(n.graph, [n.factor_first, "fold-scale", "fuse-activation"])
    assert ops(trace.graph) == ["_FusedConv2D"] and all(step.check.agrees for step in trace.steps)
    factor = n.found.graph.known(n.found.graph.node(n.found.step.site).inputs[1])
    assert n.found.verdict == "wrong" and factor.min() < 0 and "negative" in says("first-hunt")
    assert cl.explain(n.found.graph, n.factor_first).refusals
    assert n.mended.verdict == "no fault found" and n.mended.fired and n.mended.refused
    assert (n.ceiling.verdict, says("relu6-hunt")) == ("wrong", "No")
    assert n.ceiling.step.check.verdict == "different"
    assert says("never-applied") == n.quiet.verdict
    outcomes = {tuple(case.parameters.values()): case.outcome for case in n.swept.cases}
    activations = n.swept.labels["activation"]
    right = [op for op in activations if all(outcomes[op, c] == "right" for c in (0.5, 2, 3))]
    assert says("swept-activations") == " and ".join(right)
    assert all((outcomes[op, -1], outcomes[op, 1]) == ("refused", "right") for op in activations)


def lesson_07(n):
    failed = [[c.demand for c in r.converter_conditions if not c.holds] for r in n.reports]
    assert failed == [["the batch size is fixed"]] * 3 and "batch size" in says("why-kept")
    assert (n.old.ops, listed(n.new.ops)) == (16, says("ops-left"))
    assert cl.cost(cl.optimize(n.model, "recover-dilation").graph).total.ops == 16 - 6
    assert says("real-verdict") == n.comparison.verdict
    assert n.before.shape == (32, 12, 12, 2) and np.allclose(n.before, n.after, atol=1e-4)
    assert n.old.multiply_adds == n.new.multiply_adds == 41_472
    assert says("real-cost") == "The same number"
    assert round(n.old.bytes_moved / n.new.bytes_moved) == 6


def lesson_08(n):
    assert says("stored-level") == listed(n.levels[3])
    assert n.quant.dequantize(n.levels)[3:].tolist() == [1.5, 68.5]
    x, weights, y = (n.layer.type(name).quant for name in ("x", "conv/filter", "y"))
    assert (x.scales[0], weights.scales[0], y.scales[0]) == (0.05, 0.01, 0.25)
    assert (x.zero_points, y.zero_points) == ((-10,), (3,))
    assert n.layer.known("conv/filter")[..., 0].sum() == 31
    b = cl.Builder()
    padding = b.build(b.pad(b.input((1, 1, 1), quant=n.quant), [(1, 0)]))
    assert says("padding-level") == listed(output(padding, np.int8(5))[0])
    assert n.quant.dequantize(np.int8([0])) == 5
    assert not n.healthy.failed
    assert n.clamped.failed[0].op == "Quantize" and "Quantize" in says("narrow-samples")
    assert says("subgraph-count") == listed(len(n.split.subgraphs))
    assert [part.target for part in n.split.subgraphs] == ["CPU", "xnnpack"] * 6
    assert len(n.whole.subgraphs) == 1
    assert ops(n.wrapped).count("Transpose") == 6
    assert says("transposes-left") == listed(ops(n.moved).count("Transpose"))
    shapes = [n.stem.after.type(name).shape for name in n.stem.after.node("y").inputs]
    assert shapes == [(1, 3, 3, 4), (2, 2, 4, 1)]
    assert says("depth-shape") == "×".join(map(str, shapes[1][:3]))


def lesson_09(n):
    y = np.zeros(7)
    for i, k in itertools.product(range(3), range(3)):
        y[2 * i + k] += n.x[i] * n.w[k]
    assert n.result(n.layer, n.x).tolist() == y.tolist() and y[2] == 201
    assert says("scattered-length") == listed(len(y))
    assert says("checkerboard") == listed(np.unique(n.uneven[2:-2, 2:-2]))
    flat = [name[-1] for name, cells in n.counts.items() if not np.ptp(cells[3:-3, 3:-3])]
    assert flat == [says("even-overlap")]
    assert slide(n.spread, list(map(int, says("mirrored-filter").split(",")))) == y.tolist()
    assert says("zeros-cost") == listed(n.wasteful.multiply_adds / n.direct.multiply_adds)
    assert (n.even.tolist(), n.odd.tolist()) == (y[::2].tolist(), y[1::2].tolist())
    after = n.by_phase.after
    (conv,) = (node for node in after.nodes if node.op == "Conv2D")
    height, width, _, phases = after.type(conv.inputs[1]).shape
    assert says("phase-filter") == f"{height}×{width}×{phases}" and "DepthToSpace" in ops(after)
    assert n.with_zeros.check.evidence == n.by_phase.check.evidence == "proved"


def lesson_10(n):
    assert n.shares[0] < 0.5 and says("reshape-or-transpose") == "transpose"
    assert (n.share_right(n.original, n.pictures), n.shares[1]) == (0.99, 0.95)
    assert says("ported-verdict") == n.first_look.verdict
    assert "pads SAME (0 in front, 1 at the back)" in n.first_look.divergence.causes[0]
    assert n.second_look.agrees and n.second_look.evidence == "proved"
    assert says("verdict-without-data") == n.blind.verdict
    assert n.on_data.verdict == "close" and n.ruined.verdict == "different"
    assert n.ruined.divergence.tensor.name_a == "x" and "2 levels" in says("unscaled-calibration")
    assert "leaves 2 levels" in n.ruined.divergence.causes[0]
