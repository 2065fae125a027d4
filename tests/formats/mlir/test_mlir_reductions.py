"""StableHLO's reductions, windows and choices, as JAX writes them, against plain loops."""

import math

import numpy as np
import pytest

import convlab as cl
from convlab.formats.containers.mlir import read, write
from tests.mlir_cases import NEUTRAL, SCALAR, function, ops, random_window, region, result_of

FOLDS = {
    "add": sum,
    "multiply": math.prod,
    "maximum": lambda cells: max(cells, default=-math.inf),
    "minimum": lambda cells: min(cells, default=math.inf),
}
M, V, TRUTHS = "tensor<2x3xf32>", "tensor<2xf32>", "tensor<2x3xi1>"
X = np.float32([[2, -1, 2], [-3, 5, 0.5]])


def both_ways(text, *inputs):
    """The result of a text, which convlab's own StableHLO of it must give too."""
    graph = read(text)
    assert not any(node.opaque for node in graph.nodes)
    y = result_of(graph, *inputs)
    np.testing.assert_allclose(result_of(read(write(graph, "stablehlo")), *inputs), y, 1e-6, 1e-6)
    return y


@pytest.mark.parametrize("seed", range(36))
def test_any_window(seed):
    text, x, name, window = random_window(seed)
    y, (sizes, strides, dilations, front, _) = both_ways(text, x), window.T
    assert '"tf.' not in write(read(text), "stablehlo")
    for index in list(np.ndindex(y.shape))[:: 1 + y.size // 60]:
        taps = (index * strides + tap * dilations - front for tap in np.ndindex(*sizes))
        cells = [x[*at].item() for at in taps if (at >= 0).all() and (at < x.shape).all()]
        assert y[index] == pytest.approx(FOLDS[name](cells), abs=1e-5)


def test_a_window_over_the_image_is_a_pool():
    found = {op for seed in range(36) for op in ops(read(random_window(seed)[0]))}
    assert {"MaxPool", "AvgPool", "MaxPool3D"} <= found


def reduction(line, start):
    return function(f"%x: {M}", V, f"%c = stablehlo.constant dense<{start}> : {SCALAR}", line)


SIGNATURE = f"({M}, {SCALAR}) -> {V}"
FORMS = [
    lambda name: (
        f"%y = stablehlo.reduce(%x init: %c) applies stablehlo.{name}"
        f" across dimensions = [1] : {SIGNATURE}"
    ),
    lambda name: (
        f"%y = stablehlo.reduce(%x init: %c) across dimensions = [1] : {SIGNATURE}"
        f" reducer(%p: {SCALAR}, %q: {SCALAR}) {{ %r = stablehlo.{name} %p, %q : {SCALAR}"
        f" stablehlo.return %r : {SCALAR} }}"
    ),
    lambda name: (
        f'%y = "mhlo.reduce"(%x, %c) {region(name)}'
        f" {{dimensions = dense<1> : tensor<1xi64>}} : {SIGNATURE}"
    ),
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", FOLDS)
def test_reduce(form, name):
    assert both_ways(reduction(form(name), NEUTRAL[name]), X).tolist() == [*map(FOLDS[name], X)]


@pytest.mark.parametrize(
    ("line", "start", "reason"),
    [
        (FORMS[0]("add"), "1.0", "initial value is not the constant 0"),
        (FORMS[0]("subtract"), "0.0", "its region is not one of"),
        (FORMS[1]("add").replace("%p, %q", "%p, %p"), "0.0", "its region is not one of"),
        (FORMS[1]("add").replace("%p, %q", "%p, %c"), "0.0", "its region is not one of"),
        (FORMS[1]("add").replace("return %r", "return %p"), "0.0", "its region is not one of"),
    ],
)
def test_another_reduce_is_kept_with_a_reason(line, start, reason):
    with pytest.warns(cl.ConvlabWarning, match=reason):
        assert "stablehlo.reduce" in ops(read(reduction(line, start)))


@pytest.mark.parametrize(("count", "op"), [(3, "Mean"), (2, "RealDiv")])
def test_a_sum_over_the_number_of_its_terms_is_a_mean(count, op):
    lines = [
        FORMS[0]("add").replace("%y", "%s"),
        f"%n = stablehlo.constant dense<{count}.0> : {V}",
        f"%y = stablehlo.divide %s, %n : {V}",
    ]
    text = reduction("\n".join(lines), "0.0")
    assert ops(read(text))[-1] == op
    np.testing.assert_allclose(both_ways(text, X), X.sum(1) / count)


def position(better, start, tie="LT"):
    f, i, truth = SCALAR, "tensor<i32>", "tensor<i1>"
    return function(
        f"%x: {M}",
        "tensor<2xi32>",
        "%n = stablehlo.iota dim = 1 : tensor<2x3xi32>",
        f"%c = stablehlo.constant dense<{start}> : {f}",
        f"%z = stablehlo.constant dense<0> : {i}",
        "%best, %y = stablehlo.reduce(%x init: %c), (%n init: %z) across dimensions = [1]",
        f" : ({M}, tensor<2x3xi32>, {f}, {i}) -> ({V}, tensor<2xi32>)",
        f" reducer(%a: {f}, %b: {f}) (%i: {i}, %j: {i}) {{",
        f"%0 = stablehlo.compare {better}, %a, %b, FLOAT : ({f}, {f}) -> {truth}",
        f"%1 = stablehlo.compare NE, %a, %a, FLOAT : ({f}, {f}) -> {truth}",
        f"%wins = stablehlo.or %0, %1 : {truth}",
        f"%2 = stablehlo.compare EQ, %a, %b, FLOAT : ({f}, {f}) -> {truth}",
        f"%3 = stablehlo.compare {tie}, %i, %j, SIGNED : ({i}, {i}) -> {truth}",
        f"%tie = stablehlo.and %2, %3 : {truth}",
        f"%either = stablehlo.or %wins, %tie : {truth}",
        f"%4 = stablehlo.select %wins, %a, %b : {truth}, {f}",
        f"%5 = stablehlo.select %either, %i, %j : {truth}, {i}",
        f"stablehlo.return %4, %5 : {f}, {i} }}",
    )


def test_argmax_and_argmin():
    assert both_ways(position("GT", NEUTRAL["maximum"]), X).tolist() == [0, 1]
    assert both_ways(position("LT", NEUTRAL["minimum"]), X).tolist() == [1, 0]


@pytest.mark.filterwarnings("ignore::convlab.ConvlabWarning")
def test_an_argmax_that_takes_the_last_of_a_tie_is_written_back():
    text = write(read(position("GT", NEUTRAL["maximum"], tie="GT")), "stablehlo")
    assert f"({M}, tensor<2x3xi32>, {SCALAR}, tensor<i32>)" in text
    assert "stablehlo.reduce" in ops(read(text))


@pytest.mark.parametrize(
    ("direction", "holds"),
    [("EQ", X == 2), ("NE", X != 2), ("GT", X > 2), ("GE", X >= 2), ("LT", X < 2), ("LE", X <= 2)],
)
@pytest.mark.parametrize(
    "compare",
    [
        "stablehlo.compare {}, %x, %c, FLOAT",
        '"mhlo.compare"(%x, %c) {{comparison_direction = #mhlo<comparison_direction {}>}}',
    ],
)
def test_compare_and_select(direction, holds, compare):
    text = function(
        f"%x: {M}",
        M,
        f"%c = stablehlo.constant dense<2.0> : {M}",
        f"%p = {compare.format(direction)} : ({M}, {M}) -> {TRUTHS}",
        f"%q = stablehlo.not %p : {TRUTHS}",
        f"%n = stablehlo.negate %x : {M}",
        f"%y = stablehlo.select %q, %n, %x : {TRUTHS}, {M}",
    )
    np.testing.assert_array_equal(both_ways(text, X), np.where(holds, X, -X))


def test_exponential_minus_one_keeps_small_values():
    x = np.float32([[-1e-9, 1e-9, 0], [-90, 3, 80]])
    text = function(f"%x: {M}", M, f"%y = stablehlo.exponential_minus_one %x : {M}")
    np.testing.assert_allclose(both_ways(text, x), [[*map(math.expm1, row)] for row in x], 1e-6)


def test_a_gather_along_one_axis_clamps_its_indices():
    numbers = "offset_dims = [0], collapsed_slice_dims = [1], start_index_map = [1]"
    text = function(
        f"%x: {M}",
        "tensor<2x4xf32>",
        "%i = stablehlo.constant dense<[[1], [7], [-2], [1]]> : tensor<4x1xi32>",
        '%y = "stablehlo.gather"(%x, %i) <{slice_sizes = array<i64: 2, 1>,',
        f" dimension_numbers = #stablehlo.gather<{numbers}, index_vector_dim = 1>}}>",
        f" : ({M}, tensor<4x1xi32>) -> tensor<2x4xf32>",
    )
    np.testing.assert_array_equal(both_ways(text, X), X[:, [1, 2, 0, 1]])
