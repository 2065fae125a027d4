"""What is proved for all sizes holds at every size, and tests choose sizes that show a fault."""

import itertools

import numpy as np
import pytest

import convlab as cl
from convlab.cells.inequalities import contradictory
from convlab.core.sizes import evaluate, larger, unknown


def test_a_contradiction_has_no_solution():
    rng, (x, y) = np.random.default_rng(0), (unknown("x"), unknown("y"))
    box = [x, y, 9 - x, 9 - y]
    points = [{"x": i, "y": j} for i, j in itertools.product(range(10), repeat=2)]

    def size():
        a, b, c, d, e = rng.integers(-4, 5, 5).tolist()
        inner = x * int(rng.integers(1, 4)) + y * b + e
        rounded = [inner // 2, inner // 3, inner % 4, larger(inner, y), x * y][rng.integers(5)]
        return a * x + c * rounded + d

    unsolvable = found = 0
    for _ in range(300):
        facts = [size() for _ in range(3)]
        solvable = any(all(evaluate(fact, at) >= 0 for fact in facts) for at in points)
        shown = contradictory([*box, *facts])
        assert not (shown and solvable), facts
        unsolvable, found = unsolvable + (not solvable), found + shown
    assert 50 < unsolvable < 280 and found > 0.7 * unsolvable


def layer(length=None, kernel=3, **geometry):
    b = cl.Builder()
    weights = np.arange(1.0, kernel + 1).reshape(kernel, 1, 1)
    y = b.conv(b.input((1, length, 1)), weights, **geometry)
    return b.build(b.op("Identity", y, name="y"))


def by_loop(x, kernel, stride, dilation, padding):
    span = dilation * (kernel - 1)
    if padding == "SAME":
        total = max((-(-len(x) // stride) - 1) * stride + span + 1 - len(x), 0)
        front, back = total // 2, total - total // 2
    else:
        front, back = (0, 0) if padding == "VALID" else padding[0]
    padded = [0] * front + list(x) + [0] * back
    return [
        sum((tap + 1) * padded[at + tap * dilation] for tap in range(kernel))
        for at in range(0, len(padded) - span, stride)
    ]


def test_layers_of_free_length_are_proved_or_told_apart_as_a_loop_says():
    rng, verdicts = np.random.default_rng(1), []
    signals = [rng.integers(1, 99, n).tolist() for n in range(12, 40)]
    for _ in range(60):
        kernel, stride, dilation = rng.integers(1, 4, 3).tolist()
        span = dilation * (kernel - 1)
        halves = [(span // 2, span - span // 2)], [(span - span // 2, span // 2)]
        paddings = [["SAME", "VALID", *halves][at] for at in rng.choice(4, 2, replace=False)]
        equal = all(
            by_loop(x, kernel, stride, dilation, paddings[0])
            == by_loop(x, kernel, stride, dilation, paddings[1])
            for x in signals
        )
        a, b = (layer(None, kernel, stride=stride, dilation=dilation, padding=p) for p in paddings)
        result = cl.compare(a, b)
        assert (result.agrees, result.for_all_sizes) == (equal, equal), (a, b, result.summary)
        verdicts.append(result.verdict)
    assert min(map(verdicts.count, ("identical", "different"))) > 10


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"dilation": 32, "padding": "causal"}, {"dilation": 64, "padding": "causal"}),
        ({"dilation": 900, "padding": "SAME"}, {"dilation": 901, "padding": "SAME"}),
        ({"stride": 16, "padding": "SAME"}, {"stride": 16, "padding": "VALID"}),
        ({"stride": 2, "padding": "SAME"}, {"stride": 2, "padding": [(1, 1)]}),
    ],
)
def test_the_witness_is_as_long_as_the_fault_needs(ours, theirs):
    a, b = layer(**ours), layer(**theirs)
    result = cl.compare(a, b)
    assert result.verdict == "different" and not result.for_all_sizes
    assert not np.array_equal(cl.run(a, result.inputs)["y"], cl.run(b, result.inputs_b)["y"])


def test_a_proof_at_one_size_is_not_one_for_all():
    free, fixed = layer(stride=2, padding="SAME"), layer(9, stride=2, padding=[(1, 1)])
    result = cl.compare(free, fixed)
    assert result.evidence == "proved" and not result.for_all_sizes and "1×9×1" in result.summary
