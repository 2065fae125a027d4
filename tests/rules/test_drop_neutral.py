import numpy as np
import pytest

import convlab as cl


def after(op, constant, first=False):
    b = cl.Builder()
    x = b.op("Tanh", b.input((2, 3)))
    operands = (np.float32(constant), x) if first else (x, np.float32(constant))
    return b.build(b.op("Neg", b.op(op, *operands)))


@pytest.mark.parametrize(
    ("op", "constant", "first", "dropped"),
    [
        ("Mul", [1, 1, 1], True, True),
        ("RealDiv", 1, False, True),
        ("Sub", [[0], [0]], False, True),
        ("Sub", 0, True, False),
        ("RealDiv", 1, True, False),
        ("AddV2", [0, 0, 1], False, False),
        ("AddV2", 1, False, False),
    ],
)
def test_only_what_changes_nothing_is_dropped(op, constant, first, dropped):
    trace = cl.optimize(after(op, constant, first))
    assert (op not in [node.op for node in trace.graph.nodes]) == dropped
    assert all(step.check.agrees for step in trace.steps)


def test_zeros_that_broadcast_stay():
    refused = cl.explain(after("AddV2", np.zeros((4, 1, 1))), "drop-neutral")
    assert "✗ the constant does not widen the result: 4×1×1 against 2×3" in str(refused)
