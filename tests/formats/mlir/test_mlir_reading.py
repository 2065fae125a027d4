import subprocess
import sys
import warnings

import numpy as np
import pytest

import convlab as cl
from convlab.core.fingerprint import fingerprint
from convlab.formats.containers.mlir import read, read_all, write
from tests.loops import loop_conv
from tests.mlir_cases import function, ops, result_of

V = "tensor<2xf32>"
CONV = """\
// A convolution whose weights are an argument.
module attributes {tf.versions = {producer = 27 : i32}} {
  func.func @net(%arg0: tensor<?x5x5x1xf32> {tf._user_specified_name = "x"},
                 %arg1: tensor<2x2x1x2xf32>) -> tensor<*xf32>
      attributes {tf.entry_function = {inputs = "entrée,w:0", outputs = "sortie"}} {
    %cst = arith.constant dense<[1.0, -2.0]> : tensor<2xf32>
    %0 = "tf.Conv2D"(%arg0, %arg1) <{dilations = [1, 2, 1, 1], padding = "VALID"}>
        {device = "", strides = [1, 1, 1, 1], T = "tfdtype$DT_FLOAT"}
        : (tensor<?x5x5x1xf32>, tensor<2x2x1x2xf32>) -> tensor<?x3x4x2xf32>
    %1 = "tf.BiasAdd"(%0, %cst) : (tensor<?x3x4x2xf32>, tensor<2xf32>) -> tensor<*xf32>
    func.return %1 : tensor<*xf32>
  }
}
"""


def unary(op, source="%x", result="%y"):
    return f'{result} = "tf.{op}"({source}) : ({V}) -> {V}'


def vectors(*lines):
    return function(f"%x: {V}", V, *lines)


def constant(literal, held):
    graph = read(
        function("", held, f'%y = "tf.Const"() {{value = {literal} : {held}}} : () -> {held}')
    )
    return graph.known(graph.outputs[0])


def test_a_convolution_with_its_names_and_a_free_batch():
    graph, rng = read(CONV), np.random.default_rng(0)
    assert (graph.inputs, graph.outputs) == (("entrée", "w:0"), ("sortie",))
    assert [node.name for node in graph.nodes[2:]] == ["cst", "conv2d_0", "sortie"]
    x, w = rng.integers(-3, 4, (3, 5, 5, 1)), rng.integers(-3, 4, (2, 2, 1, 2))
    expected = loop_conv(x, w, dilations=[2, 1]) + np.array([1, -2])
    np.testing.assert_array_equal(result_of(graph, x, w), expected)


@pytest.mark.parametrize(
    "saved",
    [
        CONV.replace("\n", "\r\n"),
        CONV.replace("\n", "\r"),
        "\ufeff" + CONV,
        CONV.replace("  ", "\t"),
        CONV.replace("\n", " \t\n\n"),
        CONV.rstrip(),
        CONV.replace(" : ", "\xa0:\xa0"),
        CONV.replace("é", "\\C3\\A9"),
        CONV.replace("%cst", "%décalage"),
        "// -----// IR Dump After Inliner (inline) //----- //\n" + CONV + "// -----\n",
    ],
)
def test_text_as_people_save_it(saved, tmp_path):
    (tmp_path / "my net.MLIR").write_bytes(saved.encode())
    for graph in (read(saved), cl.load(tmp_path / "my net.MLIR")):
        assert (fingerprint(graph), graph.inputs) == (fingerprint(read(CONV)), read(CONV).inputs)


@pytest.mark.parametrize(
    ("literal", "held", "expected"),
    [
        ("dense<2>", "tensor<2x2xi32>", [[2, 2], [2, 2]]),
        ("dense<[[1, -2], [3, 0x10]]>", "tensor<2x2xi64>", [[1, -2], [3, 16]]),
        ("dense<[255, -1]>", "tensor<2xi8>", [-1, -1]),
        ("dense<[1.5e+00, 0xFF800000]>", "tensor<2xf32>", [1.5, -np.inf]),
        ('dense<"0x0000803F000000C0">', "tensor<2xf32>", [1, -2]),
        ('dense<"0x003C">', "tensor<3xf16>", [1, 1, 1]),
        ("dense<[true, false]>", "tensor<2xi1>", [True, False]),
        ('dense<"0x05">', "tensor<4xi1>", [True, False, True, False]),
        ("dense<>", "tensor<0xi32>", []),
        ("dense<-3>", "tensor<i32>", -3),
    ],
)
def test_constants(literal, held, expected):
    assert constant(literal, held).tolist() == expected


def test_a_splat_takes_no_memory():
    assert constant("dense<1.0>", "tensor<20000x20000xf32>").strides == (0, 0)


def test_locations_aliases_and_resources():
    text = """
    #loc1 = loc("a (b).py":1:2)
    !vector = tensor<2xf32>
    #slope = 0.5 : f32  // of the negative half
    func.func @main(%x: !vector loc(#loc1)) -> !vector {
      %0 = "tf.LeakyRelu"(%x) {alpha = #slope} : (!vector) -> !vector loc(#loc2)
      %c = arith.constant dense_resource<blob> : !vector loc(callsite("f" at fused["a:", #loc1]))
      %y = "tf.Add"(%0, %c) : (!vector, !vector) -> !vector loc(unknown)
      return %y : !vector loc(#loc1)
    } loc(#loc1)
    #loc2 = loc("x"(#loc1))
    {-# dialect_resources: { builtin: { blob: "0x040000000000803F00000040" } } #-}
    """
    assert result_of(read(text), [-4, 4]).tolist() == [-1, 6]


def test_elided_constants_become_inputs():
    line = f"%w = stablehlo.constant dense_resource<__elided__> : {V}"
    with pytest.warns(cl.ConvlabWarning, match=r"leaves out the values of \['w'\]"):
        graph = read(vectors(line, f"%y = stablehlo.subtract %x, %w : {V}"))
    assert result_of(graph, [5, 5], [1, 2]).tolist() == [4, 3]


def test_the_generic_form_of_a_module():
    text = f"""
    "builtin.module"() ({{
      "func.func"() <{{function_type = ({V}) -> {V}, sym_name = "f"}}> ({{
      ^bb0(%x: {V}):
        {unary("Neg")}
        "func.return"(%y) : ({V}) -> ()
      }}) : () -> ()
    }}) {{tf.versions = {{}}}} : () -> ()
    """
    assert ops(read(text, "f")) == ["Neg"]


def test_islands():
    text = vectors(
        "%y = tf_executor.graph {",
        '  %c = tf_executor.island wraps "tf.NoOp"() : () -> ()',
        f'  %out, %ctl = tf_executor.island(%c) wraps "tf.Neg"(%x) {{device = ""}} : ({V}) -> {V}',
        "  %1:2 = tf_executor.island(%ctl) {",
        f"    {unary('Relu', '%out', '%2')}",
        f"    tf_executor.yield %2 : {V}",
        "  }",
        f"  tf_executor.fetch %1#0, %1#1 : {V}, !tf_executor.control",
        "}",
    )
    assert ops(read(text)) == ["Neg", "Relu"]


@pytest.mark.parametrize(
    "call",
    [
        "call @negate(%x)",
        'func.call @"negate"(%x)',
        '"func.call"(%x) {callee = @negate}',
        '"tf.StatefulPartitionedCall"(%x) <{config = "", f = @negate}>',
        'stablehlo.composite "my.op" %x {decomposition = @negate}',
    ],
)
def test_calls_are_inlined(call):
    callee = vectors(unary("Neg")).replace("@main", "private @negate")
    caller = vectors(f"%0 = {call} : ({V}) -> {V}", f"%y = call @negate(%0) : ({V}) -> {V}")
    assert ops(read(callee + caller.replace("@main", "@twice"))) == ["Neg", "Neg"]


def test_fused_ops_and_batch_norm_results():
    image, weights, one = "tensor<1x1x2x1xf32>", "tensor<1x1x1x1xf32>", "tensor<1xf32>"
    fused = 'fused_ops = ["BiasAdd", "Relu"], padding = "SAME", strides = [1, 1, 1, 1]'
    text = function(
        f"%x: {image}, %w: {weights}, %b: {one}",
        image,
        f'%0 = "tf._FusedConv2D"(%x, %w, %b) <{{{fused}, operandSegmentSizes = array<i32: 1, 1>}}>',
        f"  : ({image}, {weights}, {one}) -> {image}",
        '%y, %rest:4 = "tf.FusedBatchNorm"(%0, %b, %b, %b, %b)',
        "  {epsilon = 3.0 : f32, is_training = false}",
        f"  : ({image}, {one}, {one}, {one}, {one}) -> ({image}, {one}, {one}, {one}, {one})",
    )
    assert ops(read(text)) == ["_FusedConv2D", "FusedBatchNormV3"]
    y = result_of(read(text), [[[[-5], [2]]]], [[[[3]]]], [1])
    assert y.ravel().tolist() == [0.5, 4]
    with pytest.warns(cl.ConvlabWarning, match=r"line 4.*statistics from the batch"):
        assert ops(read(text.replace("false", "true"))) == ["_FusedConv2D", "tf.FusedBatchNorm"]


def test_types_that_cannot_run_are_still_checked_and_written_back():
    text = CONV.replace("xf32", "xbf16")
    graph = read(text)
    assert ops(graph) == ["arith.constant", "Conv2D", "BiasAdd"]
    assert "arith.constant dense<[1.0, -2.0]> : tensor<2xbf16>" in write(graph)
    with pytest.raises(cl.ConvlabError, match=r"is tensor<\?x3x4x2xbf16>"):
        read(text.replace("3x4", "4x4"))


def test_unknown_ops_keep_their_regions_functions_and_effects():
    text = vectors(
        unary("Identity", result="%0"),
        '%1:2 = "my.loop"(%x) ({',
        f"^bb0(%y: {V}):",
        f'  "my.yield"(%y, %0) {{note = "%x // }}"}} : ({V}, {V}) -> () loc("here")',
        f"}}) {{body = @helper}} : ({V}) -> ({V}, tensor<?x!tf_type.string>)",
        '"tf.PrintV2"(%1#1) : (tensor<?x!tf_type.string>) -> ()',
        f"%y = chlo.lgamma %1 : {V} -> {V}",
    ) + vectors(unary("Neg")).replace("@main", "private @helper")
    graph = cl.optimize(read(text)).graph
    assert ops(graph) == ["my.loop", "tf.PrintV2", "chlo.lgamma"]
    assert graph.nodes[1].inputs == ("x", "x")
    written = write(graph)
    assert f'"my.yield"(%_y, %x) {{note = "%x // }}"}} : ({V}, {V}) -> ()\n' in written
    assert "func.func private @helper" in written
    assert write(read(written)) == written


def test_outputs_get_their_names_even_if_they_repeat_or_are_inputs():
    text = f"""
    func.func @main(%a: {V}) -> ({V}, {V}, {V})
        attributes {{tf.entry_function = {{inputs = "x", outputs = "p,q,r"}}}} {{
      {unary("Neg", "%a", "%p")}
      {unary("Abs", "%p", "%0")}
      return %0, %0, %a : {V}, {V}, {V}
    }}"""
    results = cl.run(read(text), {"x": [1, -2]})
    assert {name: y.tolist() for name, y in results.items()} == {
        "p": [1, 2],
        "q": [1, 2],
        "r": [1, -2],
    }


def test_every_function_of_every_section_is_addressable():
    good = vectors(unary("Neg"))
    parts = [
        good,
        good.replace("@main", "@unclosed").replace("}", ""),
        good.replace("@main", "@fine"),
        good.replace("func.func @main", "fun.func @misspelt"),
        "// -----\n",
        good.replace("Neg", "Abs"),
    ]
    found = read_all("".join(parts))
    assert {name: isinstance(entry, cl.Graph) for name, entry in found.items()} == {
        "main": True,
        "unclosed": False,
        "fine": True,
        "misspelt": False,
        "main#2": True,
    }
    assert ops(read("".join(parts), "main#2")) == ["Abs"]


def test_what_surrounds_a_function_need_not_be_understood():
    text = f'module @jit {{\n  sdy.mesh @mesh = <["x"=1]>\n{vectors(unary("Neg"))}}}'
    assert ops(read(text)) == ["Neg"]


def test_choosing_a_function():
    a, b = (vectors(unary(op)).replace("@main", f"@{op}") for op in ("Neg", "Abs"))
    assert ops(read(a + b, "@Abs")) == ops(read(a + b.replace("@Abs", "@main"))) == ["Abs"]
    with pytest.raises(cl.ConvlabError, match="2 functions; choose one with `function`: Neg, Abs"):
        read(a + b)
    with pytest.raises(cl.ConvlabError, match="no function 'Negg'; there is Neg"):
        read(a + b, "Negg")


def test_a_wrong_declared_type_can_be_overruled():
    text = CONV.replace("3x4", "4x4")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert fingerprint(read(text, strict=False)) == fingerprint(read(CONV))
    (warning,) = caught
    assert "declared as tensor<?x4x4x2xf32>, but is tensor<?x3x4x2xf32>" in str(warning.message)


def test_importing_loads_no_parser_and_no_other_format():
    code = "import sys, convlab.formats.containers.mlir; "
    code += "print({'lark', 'ai_edge_litert'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
