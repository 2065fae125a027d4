"""What an op states about itself is what its kernel does."""

import itertools
import math

import numpy as np
import pytest

import convlab as cl
from convlab.cells.trace import flat_reads
from convlab.core.op import OPS
from convlab.core.reads import Place
from convlab.core.sizes import evaluate, unknown, unknowns
from tests.op_cases import CASES, draw_cases
from tests.op_cases.differentiable import DIFFERENTIABLE

LINE = np.linspace(-20, 20, 321, dtype="float32")  # in steps of 1/8
INT8 = cl.Quantization("int8", (0.05,), (7,))


def ops_with(fact):
    return pytest.mark.parametrize("op", [name for name in sorted(CASES) if fact(OPS[name])])


def computed(op, *operands):
    b = cl.Builder()
    return cl.run(b.build(y := b.op(op, *operands)))[y]


def call_of(op, *operands, given=None, **attrs):
    b = cl.Builder()
    graph = b.build(y := b.op(op, b.input(LINE.shape, quant=given), *operands, **attrs))
    return graph.call(graph.node(y))


@ops_with(lambda op: op.bounds != (-math.inf, math.inf))
def test_results_keep_within_the_bounds_and_come_near_them(op):
    wide = np.concatenate([LINE, LINE * 1000]).astype("float64")
    operands = [wide] if OPS[op].role == "elementwise" else [np.stack([wide, 0 * wide], 1)]
    y = computed(op, *operands, *[wide[::-1]] * (OPS[op].arity[0] - 1))
    (low, high), reached = OPS[op].bounds, (np.nanmin(y), np.nanmax(y))
    assert low <= reached[0] and reached[1] <= high
    for bound, end in zip((low, high), reached):
        assert end == pytest.approx(bound, abs=1e-3) if math.isfinite(bound) else abs(end) > 100


@ops_with(lambda op: op.role == "elementwise" and op.arity == (2, 2))
def test_an_op_is_commutative_just_if_it_says_so(op):
    a, b = np.meshgrid(*[np.array([-2, 0, 1, 3], "float32")] * 2)
    a, b = (a > 0, b > 0) if op in ("LogicalAnd", "LogicalOr") else (a, b)
    alike = np.array_equal(computed(op, a, b), computed(op, b, a), equal_nan=True)
    assert alike == OPS[op].commutative


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        *((op, ()) for op in ("Relu", "Relu6", "ReluN1To1", "LeakyRelu", "Abs", "Selu")),
        ("HardSwish", ()),
        ("PRelu", (0.25,)),
        ("Maximum", (2.0,)),
        ("Minimum", (-1.5,)),
        ("ClipByValue", (-2.0, 5.0)),
    ],
)
def test_thresholds_are_where_the_slope_jumps(op, operands):
    kinks = LINE[1:-1][np.abs(np.diff(computed(op, LINE, *operands), 2)) > 0.04]
    assert kinks.tolist() == list(OPS[op].thresholds(call_of(op, *operands)))


@pytest.mark.parametrize("op", ["Sigmoid", "Tanh", "Erf", "Erfc"])
def test_a_smooth_op_is_flat_beyond_its_thresholds_and_not_halfway(op):
    ends = np.array(OPS[op].thresholds(call_of(op)), "float32")
    far, at, halfway = (computed(op, ends * factor) for factor in (10, 1, 0.5))
    assert (np.abs(at - far) < 2e-7).all() and (np.abs(halfway - far) > 1e-5).all()


@ops_with(lambda op: op.saturates and op.role == "elementwise")
def test_an_op_that_saturates_goes_flat(op):
    assert np.ptp(computed(op, LINE[:8])) < 1e-6


@pytest.mark.parametrize(
    ("op", "options", "expected"),
    [
        ("Tanh", {}, True),
        ("Sigmoid", {}, False),
        ("Log", {}, False),
        ("Softmax", {}, False),
        ("Cast", {"DstT": "float16"}, True),
        ("Quantize", {"quant": INT8}, True),
        ("Dequantize", {"given": INT8}, True),
        ("Relu6", {"given": INT8}, True),
        ("Widen", {"given": INT8}, False),  # it gives the zero point
    ],
)
def test_keeping_zeros(op, options, expected):
    assert OPS[op].keeps_zeros(call_of(op, **options)) is expected


def test_the_ops_with_gradients_are_those_that_are_tested():
    """A Cast rounds, so a small change says nothing about its gradient."""
    assert sorted(name for name, op in OPS.items() if op.gradient) == sorted(
        [*DIFFERENTIABLE, "Cast"]
    )


@ops_with(lambda op: op.role == "move")
def test_a_move_reads_the_cells_that_a_plain_loop_copies(op):
    for case in draw_cases(op, 20):
        graph, _ = case.build(feed_none=True)
        for name, want in zip(graph.outputs, case.results):
            got = np.zeros(want.size, want.dtype)
            for source, read in flat_reads(graph, name, np.arange(want.size)):
                got[read[:, 0] >= 0] = graph.known(source).flat[read[read >= 0]]
            case.check(got.reshape(want.shape).astype(case.dtype), want)


SLICED = ([0, -3, 9], [0, 0, 0], [1, 1, -2])
WITH_FREE_SIZES = {
    "chain": lambda b, x: b.batch_to_space(
        b.conv(b.space_to_batch(x, (2, 3), [(1, 1), (3, 0)]), kernel=2), (2, 3), [(1, 0), (0, 2)]
    ),
    "strided": lambda b, x: b.conv(x, stride=2, padding="SAME", groups=2, filters=4),
    "joined": lambda b, x: b.op("ConcatV2", b.op("ReverseV2", x, [1]), x, 1),
    "sliced": lambda b, x: b.op("StridedSlice", x, *SLICED, end_mask=7),
    "flattened": lambda b, x: b.op("Reshape", b.expand_dims(x, 1), [-1, 2]),
}


@pytest.mark.parametrize("name", WITH_FREE_SIZES)
def test_formulas_on_symbols_give_what_they_give_on_numbers(name):
    b = cl.Builder()
    free = b.build(WITH_FREE_SIZES[name](b, b.input((None, None, None, 2))))
    sizes = {"x[0]": 2, "x[1]": 4, "x[2]": 6}
    fixed, rng = free.with_shapes({"x": (2, 4, 6, 2)}), np.random.default_rng(0)

    def reads(graph, node, cells, taps):
        at = Place(tuple(cells), graph.type(node.output).shape, tuple(taps))
        return [cell for read in OPS[node.op].reads(graph.call(node), at) for cell in read.cells]

    for node, _ in itertools.product(free.nodes, range(10)):
        if node.inputs:
            lengths = fixed.type(node.output).shape, OPS[node.op].window(fixed.call(node))
            numbers = [[int(rng.integers(n)) for n in part] for part in lengths]
            symbols = [[unknown(f"{p}{i}") for i in range(len(n))] for p, n in zip("it", numbers)]
            binding = sizes | {
                min(unknowns(symbol)): number
                for symbol, number in zip(itertools.chain(*symbols), itertools.chain(*numbers))
            }
            found = [evaluate(cell, binding) for cell in reads(free, node, *symbols)]
            assert found == reads(fixed, node, *numbers)
