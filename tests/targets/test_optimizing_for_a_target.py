"""A target chooses the rules that it needs, holds back those that harm it, and lists the rest."""

import json

import numpy as np
import pytest

import convlab as cl
from convlab.cli import main
from convlab.device.footprint import needs
from convlab.formats.files import decode, encode
from tests.litert import operator_names
from tests.rewriting import assert_same_values, builder, only_conv, ops

NO_PAIR = {"*": "*", "SpaceToBatchND": [], "BatchToSpaceND": []}


def aimed(graph, target):
    trace = cl.optimize(graph, target=target)
    assert trace.stopped == "No rule applies any more." and not trace.faults
    assert_same_values(graph, trace.graph)
    return trace


def rules(trace):
    return [step.rule for step in trace.steps if step.rule != "tidy"]


@pytest.mark.parametrize(
    ("example", "table", "limit", "wanted"),
    [
        ("filled-kernel", {"*": "*"}, "no dilation", ["expand-dilation"]),
        ("filled-kernel", NO_PAIR, "no dilation", ["fill-dilation"]),
        ("filled-kernel", NO_PAIR, "equal dilations", []),
        ("unequal-dilations", NO_PAIR, "equal dilations", ["equalize-dilations"]),
        ("two-groups", NO_PAIR, "no groups", ["split-groups"]),
        ("sub-pixel", NO_PAIR, "no transposed convolution", ["transposed-as-depth-to-space"]),
        (
            "sub-pixel",
            {"Conv2D": "*", "Reshape": "*", "Pad": "*"},
            (),
            ["transposed-as-convolution"],
        ),
        ("one-axis-more", {"Conv2D": "*", "Reshape": "*"}, (), ["view-as-reshape"] * 2),
        ("float16-weights", NO_PAIR, "float32 weights", ["widen-weights"]),
    ],
)
def test_a_limit_brings_its_rule(example, table, limit, wanted):
    trace = aimed(cl.example(example), cl.Target("npu", table, limits=limit))
    assert rules(trace)[: len(wanted) or None] == wanted and not trace.obstacles
    assert repr(trace).endswith("The target npu has all that this graph needs.")


def test_a_chain_stays_where_the_target_has_it_and_no_dilation():
    trace = aimed(cl.example("classic-5"), cl.Target("npu", limits="no dilation"))
    assert "SpaceToBatchND" in ops(trace.graph) and not {"recover-dilation"} & set(rules(trace))


@pytest.mark.parametrize("example", ["classic-5", "tcn", "dilated-transposed"])
def test_without_either_the_chain_becomes_a_filled_kernel(example):
    trace = aimed(cl.example(example), cl.Target("npu", NO_PAIR, limits="no dilation"))
    assert not trace.obstacles and {"recover-dilation", "fill-dilation"} <= set(rules(trace))


def test_split_groups_are_not_merged_again():
    target = cl.Target("npu", limits=["no groups"])
    split = aimed(cl.example("two-groups"), target).graph
    assert not aimed(split, target).steps and ops(cl.optimize(split).graph) == ["Conv2D"]


def test_a_limit_on_one_op_leaves_the_others_alone():
    b = builder()
    y = b.conv(b.input((1, 12, 12, 2)), dilation=(2, 1), filters=2, name="dense")
    graph = b.build(b.conv(y, dilation=(2, 1), depthwise=True, name="y"))
    target = cl.Target("npu", limits={"DepthwiseConv2dNative": "equal dilations"})
    assert [step.site for step in aimed(graph, target).steps if step.rule != "tidy"] == ["y"]


def test_what_is_left_is_listed_with_the_reason():
    b = builder()
    y = b.conv(b.input((1, None, None, 2)), stride=(1, 2), filters=2, transposed=True, name="up")
    b.op("Tanh", b.op("Tanh", b.conv(y, groups=2, filters=2, name="grouped")))
    table = {"*": "*", "Split": [], "Tanh": ["int8"]}
    target = cl.Target("npu", table, limits=["no groups", "no transposed convolution"])
    assert repr(cl.optimize(b.build(), target=target)).splitlines()[-4:] == [
        "What the target npu cannot run:",
        "  up: Conv2DBackpropInput with a transposed convolution. transposed-as-depth-to-space"
        " demands that the two strides are equal: 1×2. transposed-as-convolution demands that all"
        " sizes but the batch are fixed: float32 1×H×W×2.",
        "  grouped: Conv2D with 2 groups. split-groups would need Split.",
        "  tanh and 1 more: Tanh on float32",
    ]


def test_a_shipped_target_judges_the_file():
    b = builder()
    b.op("Softplus", b.conv(b.input((1, 3, 3, 3, 1)), kernel=2))
    (left,) = cl.optimize(b.build(), target="micro").obstacles
    assert (left.node, left.lacking) == ("conv", "Conv3D")
    (left,) = cl.optimize(cl.example("int8-conv"), target="tensorflow").obstacles
    assert "a GraphDef has no quantized tensors" in left.lacking


def test_a_chain_that_stays_needs_a_fixed_batch_in_micro():
    b = builder()
    b.batch_to_space(b.conv(b.space_to_batch(b.input((None, 12, 12, 1)), 2), stride=2), 2)
    left = cl.optimize(b.build(), target="micro").obstacles
    assert left and all("multiple of the free batch" in one.lacking for one in left)
    assert not cl.optimize(b.build().with_shapes({"x": (1, 12, 12, 1)}), target="micro").obstacles


def test_wrong_names_are_explained():
    with pytest.raises(cl.ConvlabError, match="one of micro, xnnpack, tensorflow; found 'gpu'"):
        cl.optimize(cl.example(), target="gpu")
    with pytest.raises(cl.ConvlabError, match=r"expected limits from.*'no dilation'.*found 'flat'"):
        cl.Target("npu", limits="flat")


def test_the_steps_replay_as_python():
    trace = aimed(cl.example("classic-5"), cl.Target("npu", NO_PAIR, limits="no dilation"))
    exec(cl.to_python(trace.start, trace.steps), namespace := {})
    assert only_conv(namespace["rewritten"]).geometry.kernel == (5, 5)


def test_live_tensors_are_counted_from_first_write_to_last_read():
    b = cl.Builder()
    x = b.input((1, 10))
    wide = b.op("ConcatV2", x, b.op("Tanh", x), 1)
    b.add(b.op("Slice", b.op("Neg", wide), [0, 0], [1, 10]), x)
    assert [live.bytes for live in needs(b.build()).live] == [80, 160, 200, 160, 120]


def test_the_firmware_is_told_what_to_register_and_to_drop():
    graph = cl.load(cl.sample_model("keras_tcn.tflite"))
    after = cl.optimize(graph, target="micro").graph
    found, old = cl.footprint(graph, after), set(operator_names(graph_bytes("keras_tcn.tflite")))
    new = set(operator_names(encode(after, "m.tflite")))
    assert (found.to_register, found.to_drop) == (sorted(new - old), sorted(old - new))
    assert "may drop BATCH_TO_SPACE_ND" in repr(found) and found._repr_html_().count("<svg") == 2


def test_sizes_that_a_file_states_too_small_are_counted_and_named():
    graph = cl.load(cl.sample_model("keras_tcn.tflite"))
    found = cl.footprint(graph, cl.optimize(graph, "fuse-activation").graph)
    assert found.before.misstated and "Before: the file states" in repr(found)
    assert (
        found.before.peak
        == needs(
            cl.Graph(graph.nodes, graph.outputs).with_shapes({graph.inputs[0]: (1, 32, 2)})
        ).peak
    )


def test_a_converted_tcn_ends_up_wholly_in_xnnpack():
    assert not cl.optimize(cl.load(cl.sample_model("keras_tcn.tflite")), target="xnnpack").obstacles


def graph_bytes(name):
    return cl.sample_model(name).read_bytes()


def test_the_command_line_reports_on_the_target(tmp_path, capsys):
    arguments = [
        "optimize",
        str(cl.sample_model("keras_tcn.tflite")),
        "-o",
        str(tmp_path / "o.tflite"),
    ]
    assert main([*arguments, "--target", "micro", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)["target"]
    assert report["obstacles"] == [] and report["runs"] in (True, None)
    assert report["after"]["operators"] < report["before"]["operators"]
    assert "SPACE_TO_BATCH_ND" in report["drop"]


@pytest.mark.filterwarnings("ignore:.*unequal strides")
@pytest.mark.parametrize("length", [9, None])
@pytest.mark.parametrize(
    "options", [{}, {"stride": 3}, {"transposed": True}, {"padding": [(3, -1)]}]
)
def test_a_graphdef_gets_no_dilation_that_the_cpu_lacks(length, options):
    b = builder()
    graph = b.build(b.conv(b.input((2, length, 2)), dilation=2, depthwise=True, **options))
    saved = decode(encode(graph, "m.pb"), "m.pb")
    assert all(n.op == "Conv2D" or max(n.attrs.get("dilations", [1])) == 1 for n in saved.nodes)
    assert_same_values(graph, saved, {"x": np.arange(36.0).reshape(2, 9, 2)})


def test_no_chain_is_recovered_that_a_graphdef_would_get_back(tmp_path, capsys):
    b = builder()
    b.batch_to_space(b.conv(b.space_to_batch(b.input((1, 8, 8, 2)), 2), depthwise=True), 2)
    cl.save(b.build(), tmp_path / "a.pb")
    assert main(["optimize", str(tmp_path / "a.pb"), "-o", str(tmp_path / "b.pb")]) == 0
    said = capsys.readouterr().out
    assert "recover-dilation" not in said and "chains 1 → 1" in said and "CPU kernels" in said
