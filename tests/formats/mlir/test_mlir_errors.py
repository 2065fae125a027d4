import random
import re
import warnings

import pytest

import convlab as cl
from convlab.formats.containers.mlir import read, read_all, write
from convlab.support.errors import FormatError, LimitError
from tests.mlir_cases import function, integer_layer, network, random_convolution

V = "tensor<2xf32>"
NEG = f'%y = "tf.Neg"(%x) : ({V}) -> {V}'


def vectors(*lines):
    return function(f"%x: {V}", V, *lines)


def constant(literal, held=V):
    return vectors(f"%y = arith.constant {literal} : {held}")


def quantized(parameters):
    return vectors(f"%q = quant.qcast %x : {V} to tensor<2x!quant.uniform<{parameters}>>", NEG)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a function such as"),
        ("a shopping list\n) eggs", r"line 2, column 1: did not expect '\) eggs"),
        (vectors(NEG.replace(") :", " :")), r"line 2, column 20: expected '\)' or ',', found ':"),
        (vectors(NEG.replace("%x", "%x ¿")), "line 2, column 20: cannot read '¿"),
        (vectors(NEG)[:-3], "line 3, .*the end of the function's text"),
        (f"!t = {V}\n" + vectors('%y = "tf.Neg"(%x) : (!t) - !t'), "line 3, column 28: "),
        (vectors(NEG.replace("%x", "%z")), "line 2, column 3: tf.Neg: %z is not defined"),
        (vectors(NEG, NEG), "line 3, column 3: tf.Neg: %y is defined twice"),
        (vectors(NEG.replace("%y", "%y:2")), "expected names for 1 results, found 2"),
        (vectors(NEG).replace("  return", "//"), "line 1, column 1: @main: expected a return"),
        (f"func.func private @f({V})", "@f has no body"),
        (
            vectors(NEG.replace("-> tensor<2", "-> tensor<3")),
            "line 2, column 3: tf.Neg is ill-typed:"
            " its result is declared as tensor<3xf32>, but is tensor<2xf32>",
        ),
        (
            vectors(NEG.replace("(tensor<2xf32", "(tensor<2xi32")),
            "its operand is declared as tensor<2xi32>, but is tensor<2xf32>",
        ),
        (
            vectors(NEG).replace(f"-> {V} {{", "-> tensor<f32> {"),
            "line 3, .*function's type is ill",
        ),
        (
            vectors(NEG.replace("%y", "%0"), f'%y = "tf.BiasAdd"(%0, %0) : ({V}, {V}) -> {V}'),
            "line 3, column 3: tf.BiasAdd is ill-typed: expected a value of rank 2",
        ),
        (vectors(f'%y = "tf.Conv2D"(%x, %x) : ({V}, {V}) -> {V}'), "'strides' is missing"),
        (
            vectors(NEG.replace('Neg"(%x)', 'LeakyRelu"(%x) {alpha = "a"}')),
            "'alpha' cannot be 'a'",
        ),
        (constant("dense<[1.0, 2.0, 3.0]>"), "expected 2 values of float32"),
        (constant("dense<[[1, 2, 3], [4]]>", "tensor<2x2xi32>"), "its lists have another shape"),
        (constant("dense<[1]>", "tensor<2xi32>"), "its lists have another shape"),
        (constant('dense<"0x0011">'), "expected 2 values of float32"),
        (constant("dense<300>", "tensor<2xi8>"), "expected 2 values of int8"),
        (constant("dense<1.0>", "tensor<?xf32>"), "expected numbers of a fixed shape"),
        (constant("dense<1.0>", "tensor<2x-1xf32>"), "expected a type such as"),
        (constant("dense<1.0>", f"tensor<{'1x' * 99}f32>"), "at most 64 axes"),
        (quantized("i8:f32, -0.5"), "positive scale"),
        (quantized("i8:f32, 0.5:200"), "zero points within int8"),
        (quantized("i8:f32:0, {0.5, 0.5, 0.5}"), "quantization does not fit the shape"),
        (vectors(f"%y = call @main(%x) : ({V}) -> {V}"), "calls itself"),
    ],
)
def test_errors_say_where_and_what(text, message):
    with pytest.raises(FormatError, match=message):
        read(text)


def call_chain(length, calls):
    def link(index):
        lines = [f"%y{'_' * n} = call @f{index + 1}(%x) : ({V}) -> {V}" for n in range(calls)]
        return vectors(*lines).replace("@main", f"@f{index}")

    return "".join(map(link, range(length))) + vectors(NEG).replace("@main", f"@f{length}")


def test_limits_come_before_the_work():
    with pytest.raises(LimitError, match=r"line 2, column 3: .*4,000,000,000,000 is over"):
        read(constant("dense<0.0>", "tensor<1000000x1000000xf32>"))
    with pytest.raises(LimitError, match="with calls inlined"):
        read(call_chain(50, 2))
    doubling = "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(60))
    with pytest.raises(FormatError, match="absurdly long"):
        read("#a0 = 1\n" + doubling + vectors(NEG))


def test_deep_nesting_does_not_recurse():
    deep = "[" * 3000 + "]" * 3000
    assert read(vectors(NEG.replace("(%x)", f"(%x) {{_note = {deep}}}"))).outputs == ("y",)
    assert len(read(call_chain(60, 1)).nodes) == 2
    regions = '"my.op"() ({' * 2000 + "}) : () -> ()" * 2000
    for text in (vectors(regions, NEG), call_chain(1100, 1)):
        with pytest.raises(FormatError, match="nest more than 64 deep"):
            read(text)
    for text in (constant(f"dense<{deep}>"), constant("dense<1>", "tensor<" * 3000 + ">" * 3000)):
        with pytest.raises(FormatError, match="line 2"):
            read(text)


def mutated(text, rng):
    tokens = re.findall(r"%[\w.]+|-?\d+|\w+|\s+|.", text)
    at = rng.choice([index for index, token in enumerate(tokens) if not token.isspace()])
    alike = [token for token in tokens if token[0].isdigit() == tokens[at][0].isdigit()]
    odd = ["", "-1", "0", "?", "1.5", "[]", "{}", '"a"', "true", "9" * 19, tokens[at] * 2]
    tokens[at] = rng.choice(rng.choice([alike, odd]))
    return "".join(tokens)


@pytest.mark.parametrize("dialect", ["tf", "tfl", "stablehlo"])
def test_damaged_text_gives_a_graph_or_an_error_with_its_line(dialect):
    rng, outcomes = random.Random(dialect), []
    texts = [write(network(), dialect, elide=True), write(integer_layer(), dialect, True)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.ConvlabWarning)
        for text in [*texts, random_convolution(len(dialect))[0]] * 25:
            outcomes += read_all(mutated(text, rng)).values()
    errors = [str(outcome) for outcome in outcomes if isinstance(outcome, cl.ConvlabError)]
    assert len(errors) > 40
    assert [error for error in errors if not error.startswith("line ")] == []
