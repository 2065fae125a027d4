"""Files with several subgraphs: none of them goes unnoticed, and each can be repaired."""

import numpy as np
import pytest

import convlab as cl
from convlab.cli import main
from convlab.formats.containers.flatbuffer import read, write
from convlab.support.errors import ConvlabWarning, FormatError
from convlab.targets import MICRO
from tests.litert import File, interpreter, table


def signature(key, index, result):
    ends = [[table("TensorMap", name=name, tensorIndex=at)] for name, at in (("x", 0), result)]
    return table(
        "SignatureDef", signatureKey=key, subgraphIndex=index, inputs=ends[0], outputs=ends[1]
    )


def two_signatures(last="TANH"):
    """The second holds a pair that undoes itself."""
    f = File()
    f.subgraph.outputs = [first := f.op("ABS", [f.input([1, 4, 1])], f.tensor([1, 4, 1]))]
    f.start_subgraph()
    x = f.input([1, 4, 1])
    block = [f.constant(np.int32([2])), f.constant(np.int32([[0, 0]]))]
    y = f.op("SPACE_TO_BATCH_ND", [x, *block], f.tensor([2, 2, 1]))
    y = f.op("BATCH_TO_SPACE_ND", [y, *block], f.tensor([1, 4, 1]))
    y = f.op(last, [y], f.tensor([1, 4, 1]))
    f.model.signatureDefs = [signature("a", 0, ("y", first)), signature("b", 1, ("y", y))]
    return f.finish(y)


def branching(factor):
    f = File()
    branches = table("IfOptions", thenSubgraphIndex=1, elseSubgraphIndex=1)
    operands = [f.constant(np.array([True])), f.input([4])]
    f.subgraph.outputs = [f.op("IF", operands, f.tensor([4]), branches)]
    f.start_subgraph()
    return f.finish(f.op("MUL", [f.input([4]), f.constant(np.float32([factor]))], f.tensor([4])))


def test_the_body_of_a_branch_counts_in_a_comparison():
    graph = read(branching(2))
    assert cl.compare(graph, read(write(graph))).verdict == "identical"
    result = cl.compare(graph, read(branching(3)))  # LiteRT runs the IF
    assert result.verdict == "different"
    np.testing.assert_allclose(result.tensors[0].b, result.tensors[0].a * 1.5, rtol=1e-6)
    bodies = [read(branching(factor), "subgraph_1") for factor in (2, 3)]
    assert cl.compare(*bodies).verdict == "different"


def test_other_signatures_are_named_and_count_in_a_comparison():
    with pytest.warns(ConvlabWarning, match=r"only 'a' is read, and \['b'\] carried"):
        graph, other = read(two_signatures()), read(two_signatures("NEG"))
        again = read(write(graph))
    assert cl.compare(graph, again).verdict == "identical"
    result = cl.compare(graph, other)
    assert result.verdict == "inconclusive" and "other signatures" in result.summary
    for key, verdict in (("a", "identical"), ("b", "different")):
        pair = read(two_signatures(), key), read(two_signatures("NEG"), key)
        assert cl.compare(*pair).verdict == verdict


def test_a_chosen_signature_is_repaired_in_its_place(tmp_path):
    source, out = tmp_path / "two.tflite", tmp_path / "out.tflite"
    source.write_bytes(two_signatures())
    assert main(["optimize", str(source), "--function", "b", "-o", str(out)]) == 0
    assert "BatchToSpaceND" not in {node.op for node in cl.load(out, function="b").nodes}
    lite, x = interpreter(out.read_bytes()), np.float32([1, -2, 3, -4]).reshape(1, 4, 1)
    for key, expected in (("a", np.abs(x)), ("b", np.tanh(x))):
        np.testing.assert_allclose(lite.get_signature_runner(key)(x=x)["y"], expected, rtol=1e-6)


def test_a_target_judges_the_chosen_signature(tmp_path):
    source = tmp_path / "two.tflite"
    source.write_bytes(two_signatures("SIGN"))
    assert not MICRO.obstacles(cl.load(source, function="a"))
    assert [found.lacking for found in MICRO.obstacles(cl.load(source, function="b"))] == ["Sign"]


def test_an_unknown_name_lists_those_that_there_are():
    with pytest.raises(FormatError, match=r"named 'c'; there are \['a', 'b'\]"):
        read(two_signatures(), "c")
