"""Each exercise accepts its solution, as shown and as the product computes it, and no slip."""

import numpy as np
import pytest

import convlab as cl
from convlab import course
from convlab.course.exercises import EXERCISES
from tests.course.facts import moved, output, slide
from tests.pages import Page

# For each exercise, a piece of the solution and the slip that a learner might make instead.
SLIPS = {
    "conv1d": ("@ w ", "@ w[::-1] "),
    "same_padding": ("total - total // 2", "total // 2"),
    "field_width": ("(kernel - 1) * dilation", "kernel * dilation - 1"),
    "deal": ("padded[phase::block]", "np.split(padded, block)[phase]"),
    "interleave": ("len(merged) - crops[1]", "-crops[1]"),
    "deal_image": ("x[row::block, column::block]", "x[column::block, row::block]"),
    "chain_amounts": ("(front, back + fill)", "(front + fill, back)"),
    "recovered_padding": ("block * q", "q"),
    "seen_from_outside": ("block * padding", "padding"),
    "fold_norm": ("(bias - mean) * factor", "bias - mean * factor"),
    "fold_input_scale": ("factor[:, None]", "factor"),
    "fold_input_shift": ("sum(axis=(0, 1))", "sum(axis=1)[0]"),
    "converted_output": ("(total // 2, total - total // 2)", "(total - total // 2, total // 2)"),
    "guess_is_right": ("true_padding in [", "sum(true_padding) == total or true_padding in ["),
    "merge_pads": ("(first + second)", "np.maximum(first, second)"),
    "pad_last": ('"Elu")', '"Elu", "Sigmoid")'),
    "shuffled_bytes": ('"BatchToSpaceND"', '"BatchToSpace"'),
    "safe_to_convert": ('"keeps"', '"fails"'),
    "recover_only": (', rules=["recover-dilation"]', ""),
    "to_levels": ("np.clip(np.round(x / scale) + zero_point, -128, 127)", "np.round(x / scale)"),
    "int32_sums": ("- zero_point, padding)", ", padding) - zero_point"),
    "space_to_depth": (".transpose(0, 2, 1, 3)", ""),
    "scatter": ("+= cell", "= cell"),
    "spread_out": ("(len(x) - 1) * stride + 1", "len(x) * stride"),
    "terms_by_phase": ("len(range(phase, kernel, stride))", "kernel // stride"),
    "to_keras_filter": ("2, 3, 1, 0", "3, 2, 1, 0"),
    "strided_same": ("last_start + kernel - length", "kernel - 1"),
    "label_agreement": ("ours.argmax(1) == theirs.argmax(1)", "ours == theirs"),
}
each_exercise = pytest.mark.parametrize("name", EXERCISES)


def pasted(name, old="", new=""):
    """The solution that the card shows, pasted into a lesson."""
    source, namespace = EXERCISES[name].source, {"np": np, "cl": cl}
    assert old in source
    exec(source.replace(old, new), namespace)
    return namespace[name]


def card(answer, name="conv1d"):
    answer.__name__ = name
    checked = course.check(answer)
    return checked.verdict, Page(checked._repr_html_())


@each_exercise
def test_the_solution_is_right(name):
    assert course.check(pasted(name)).verdict == "right"


@each_exercise
def test_a_slip_is_not(name):
    assert course.check(pasted(name, *SLIPS[name])).verdict in ("wrong", "raised")


@each_exercise
def test_copying_the_example_is_not_enough(name):
    task = EXERCISES[name]
    if name not in ("merge_pads", "pad_last"):
        assert card(lambda *_: task.solution(**task.example), name)[0] in ("wrong", "raised")
    else:
        assert card(lambda site: None, name)[0] == "wrong"


def chain(length, block, paddings=(0, 0), crops=(0, 0), inner_pad=None, w=(3, 2), **conv):
    b = cl.Builder()
    y = b.space_to_batch(b.input((1, length, 1)), block, [paddings])
    y = b.conv(y, np.reshape(w, (-1, 1, 1)), **conv)
    return b.build(b.batch_to_space(b.pad(y, [inner_pad]) if inner_pad else y, block, [crops]))


def solved(name):
    task = EXERCISES[name]
    return [(*case.values(), task.solution(**case)) for case in task.cases[::3]]


def test_solutions_on_windows_and_phases_match_the_ops():
    for x, w, stride, dilation, y in solved("conv1d"):
        assert y.tolist() == slide(x, w, stride, dilation)
    for kernel, dilation, padding in solved("same_padding"):
        assert (padding,) == cl.chain_paddings([dilation - sum(padding)], kernel, dilation)[0]
    for kernels, dilations, width in solved("field_width"):
        y = np.ones(width)
        for kernel, dilation in zip(kernels, dilations):
            y = slide(y, np.ones(kernel), 1, dilation)
        assert len(y) == 1
    for x, block, paddings, phases in solved("deal"):
        assert np.array_equal(phases, moved(x, block, paddings)[..., 0])
    for phases, crops, y in solved("interleave"):
        b = cl.Builder()
        graph = b.build(b.batch_to_space(b.input((*phases.shape, 1)), len(phases), [crops]))
        assert y.tolist() == output(graph, phases)
    for x, block, phases in solved("deal_image"):
        assert np.array_equal(phases, moved(x, block)[..., 0])
    for x, block, y in solved("space_to_depth"):
        b = cl.Builder()
        graph = b.build(b.op("SpaceToDepth", b.input((1, *x.shape, 1)), block_size=block))
        assert y.ravel().tolist() == output(graph, x)


def test_solutions_on_transposed_and_ported_layers_match_the_ops():
    def layer(x, w, **geometry):
        b = cl.Builder()
        y = b.conv(b.input((1, len(x), 1)), np.reshape(w, (-1, 1, 1)), **geometry)
        return output(b.build(y), x)

    for x, w, stride, y in solved("scatter"):
        assert y.tolist() == layer(x, w, stride=stride, transposed=True)
    for x, kernel, stride, spread in solved("spread_out"):
        w = np.arange(1, kernel + 1)
        assert slide(spread, w[::-1]) == layer(x, w, stride=stride, transposed=True)
    for kernel, stride, counts in solved("terms_by_phase"):
        y = layer(np.ones(12), np.ones(kernel), stride=stride, transposed=True)
        assert counts.tolist() == y[6 * stride : 7 * stride]
    for length, kernel, stride, padding in solved("strided_same"):
        x, w = np.arange(1, length + 1), np.arange(1, kernel + 1)
        assert slide(x, w, stride, padding=padding) == layer(x, w, stride=stride, padding="SAME")


def test_solutions_on_chains_match_the_chains():
    for length, rate, padding, amounts in solved("chain_amounts"):
        x = np.arange(1, length + 1)
        assert output(chain(length, rate, *amounts), x) == slide(x, (3, 2), 1, rate, padding)
    for block, paddings, inner_pad, crops, padding in solved("recovered_padding"):
        x = np.arange(1, 25 - sum(paddings))
        graph = chain(len(x), block, paddings, crops, inner_pad)
        assert output(graph, x) == slide(x, (3, 2), 1, block, padding)
    for block, dilation, padding, (rate, zeros) in solved("seen_from_outside"):
        x, graph = np.arange(1, 25), chain(24, block, dilation=dilation, padding=[[padding] * 2])
        assert output(graph, x) == slide(x, (3, 2), 1, rate, (zeros, zeros))
    for x, w, rate, y in solved("converted_output"):
        (paddings,), (crops,) = cl.chain_paddings([len(x)], len(w), rate, "causal")
        step = cl.apply(chain(len(x), rate, paddings, crops, w=w), "tflite-recover-dilation")
        assert y.tolist() == output(step.after, x)
    for kernel, rate, paddings, crops, right in solved("guess_is_right"):
        graph = chain(24 - sum(paddings), rate, paddings, crops, w=range(1, kernel + 1))
        assert right == (cl.converter_report(graph)[0].converter == "recovers")


def test_solutions_on_constants_keep_the_layer():
    def layer(x, w, bias=0):
        return np.einsum("ki,kio->o", x[:, : w.shape[1]], w) + bias

    x = np.random.default_rng(0).normal(size=(2, 3))
    for w, bias, scale, offset, mean, variance, epsilon, folded in solved("fold_norm"):
        normed = (layer(x, w, bias) - mean) * scale / np.sqrt(variance + epsilon) + offset
        assert np.allclose(layer(x, *folded), normed)
    for w, factor, folded in solved("fold_input_scale"):
        assert np.allclose(layer(x, folded), layer(x[:, : len(factor)] * factor, w))
    for w, bias, shift, folded in solved("fold_input_shift"):
        assert np.allclose(layer(x, w, folded), layer(x[:, : len(shift)] + shift, w, bias))
    for real, scale, zero_point, levels in solved("to_levels"):
        quant = cl.Quantization("int8", (scale,), (zero_point,))
        assert np.array_equal(levels, quant.quantize(real))
    for levels, zero_point, w, padding, sums in solved("int32_sums"):
        steps = [level - zero_point for level in levels.tolist()]
        assert sums.tolist() == slide(steps, w.tolist(), padding=padding)


@pytest.mark.parametrize("name", ["merge_pads", "pad_last"])
def test_a_solution_that_is_a_rule_keeps_the_values_and_may_be_decorated(name):
    rule = cl.rule(at=("Pad", "Relu", "Tanh", "Sigmoid", "Elu", "Exp"))(pasted(name))
    steps = [s for case in EXERCISES[name].cases for s in cl.explain(case["graph"], rule).steps]
    assert len(steps) > 10 and all(step.check.agrees for step in steps)
    assert course.check(rule).verdict == "right"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("chain_amounts", "(front, back + fill)", "(front + 0.5, back + fill + 0.5)"),
        (
            "guess_is_right",
            "true_padding in [(0, 0),",
            "sum(true_padding) == 0 or true_padding in [",
        ),
        ("safe_to_convert", '"keeps")', '"keeps", "fails")'),
        ("safe_to_convert", '"keeps")', '"keeps", "miscompiles")'),
        ("safe_to_convert", "in reports)", "in reports[:1])"),
        ("pad_last", '"Elu")', '"Elu", "Exp")'),
    ],
)
def test_an_answer_that_is_right_on_the_usual_cases_only_is_not(name, old, new):
    assert course.check(pasted(name, old, new)).verdict != "right"


def test_other_amounts_that_give_the_same_output_are_right():
    generous = pasted("chain_amounts", "% rate", "% rate + rate")
    assert course.check(generous).verdict == "right"


def test_the_shape_is_checked_first_and_the_difference_is_drawn():
    solution = EXERCISES["conv1d"].solution
    _, shape = card(lambda *case: np.append(solution(*case) + 1, 0))
    assert "to have the shape" in shape.text and "Yours − target" not in shape.text
    _, values = card(lambda *case: solution(*case) + 1)
    assert "is right, but" in values.text and "Yours − target" in values.text
    assert len(values.having("cl-grid")) == 5  # x, w, target, yours and the difference


@pytest.mark.parametrize(
    ("answer", "name", "verdict", "words"),
    [
        (lambda *_: ..., "conv1d", "unanswered", "Replace return ..."),
        (lambda *_: ..., "pad_last", "unanswered", "Replace return ..."),
        (lambda *_: None, "conv1d", "wrong", "Is a return missing?"),
        (lambda *_: [[1], [1, 2]], "conv1d", "wrong", "a regular array"),
        (lambda *_: "<img src=x>", "conv1d", "wrong", "<img src=x>"),
        (lambda *_: np.zeros(0), "conv1d", "wrong", "no cells"),
        (lambda x, *_: x * np.nan, "to_levels", "wrong", "6 of 6 values differ"),
        (lambda x, *_: x[99], "conv1d", "raised", "x[99]"),
        (lambda x: x, "conv1d", "raised", "positional argument"),
        (lambda site: site.nod, "pad_last", "raised", "AttributeError"),
        (lambda site: "y", "pad_last", "raised", "not site.replace"),
        (lambda *_: (2, 0), "chain_amounts", "raised", "You returned (2, 0)"),
        (lambda *_: (2, 0), "chain_amounts", "raised", "right form (("),
        (lambda *_: ((0.5, 1), (0, 0)), "chain_amounts", "raised", "whole numbers"),
        (lambda *_: None, "fold_norm", "raised", "Is a return missing?"),
        (lambda w, *_: w.ravel(), "fold_norm", "raised", "wrong form"),
        (lambda site: None, "merge_pads", "wrong", "site.replace(new, why)"),
        (lambda s: s.pad(*s.node.inputs), "merge_pads", "raised", "site.value(name)"),
        (lambda *_: 3, "chain_amounts", "raised", "cannot be used"),
        (lambda graph: cl.optimize(graph), "recover_only", "raised", "a Trace"),
    ],
)
def test_an_odd_answer_is_told_what_is_off(answer, name, verdict, words):
    found, shown = card(answer, name)
    assert (
        found == verdict
        and words.replace(" ", "") in shown.text.replace(" ", "")
        and shown.is_inert()
    )
    assert "Hint" in shown.text and f"def {name}(" in shown.text


def test_an_answer_may_change_its_arguments():
    def conv1d(x, w, stride, dilation):
        y = slide(x, w, stride, dilation)
        x[:] = 0
        return y

    assert course.check(conv1d).verdict == "right"


@pytest.mark.parametrize("answer", [print, 3, "conv1d"])
def test_check_wants_the_function_of_an_exercise(answer):
    with pytest.raises(cl.ConvlabError, match="the exercises are conv1d"):
        course.check(answer)
