import operator
import random

import numpy as np
import pytest

import convlab as cl
from convlab.core.sizes import divide_exactly, evaluate, larger, unknown, unknowns

N, T = unknown("n", "N"), unknown("t", "T")


@pytest.mark.parametrize("seed", range(5))
def test_the_normal_form_keeps_the_value(seed):
    rng = random.Random(seed)
    for _ in range(100):
        binding = {"n": rng.randrange(50), "t": rng.randrange(50)}
        pool = [(N, binding["n"]), (T, binding["t"])]
        for _ in range(6):
            (a, m), (b, n), k = rng.choice(pool), rng.choice(pool), rng.randrange(1, 7)
            f = rng.choice([operator.add, operator.sub, operator.mul])
            g = rng.choice([operator.floordiv, operator.mod, operator.sub, operator.mul])
            choices = [(f(a, b), f(m, n)), (g(a, k), g(m, k)), (larger(a, b), max(m, n))]
            pool.append(rng.choice(choices))
        assert [evaluate(size, binding) for size, _ in pool] == [value for _, value in pool]


@pytest.mark.parametrize("block", range(1, 8))
def test_a_size_filled_to_a_multiple_divides(block):
    fill = (block - (T + 5) % block) % block
    assert (T + 5 + fill) % block == 0
    assert divide_exactly(T + fill, block) * block - fill == T


def test_equal_sizes_have_one_form():
    assert (N + 1) * (T - 2) == T * N - 2 * N + T - 2
    assert (2 * T + 3) // 4 == (T + 1) // 2
    assert T - T == 0 and T != N
    assert unknowns(N // 2 + larger(T, 3)) == {"n", "t"}


def test_a_broken_demand_of_divisibility_is_no_size():
    with pytest.raises(ArithmeticError):
        evaluate(divide_exactly(T, 2), {"t": 3})


def test_sizes_print_as_short_formulas():
    sizes = [4 * N, T - 3, divide_exactly(T + 4, 2), T // 2]
    assert list(map(str, sizes)) == ["4N", "(T−3)", "(T+4)/2", "?"]


@pytest.mark.parametrize(
    "grow",
    [
        lambda s: s * s,
        lambda s: (s + N + 1) * (s - T),
        lambda s: (s * s) // 3,
        lambda s: s // 2 + s // 3,
    ],
)
def test_a_size_that_outgrows_all_use_becomes_an_unknown(grow):
    size = T
    for _ in range(200):
        size = grow(size)
    assert unknowns(size) - {"n", "t"}
    assert evaluate(size, dict.fromkeys(unknowns(size), 2)).bit_length() < 1000
    assert (size + 3) - size == 3


def test_a_fixed_size_beside_a_free_one_is_dropped_when_it_overflows():
    b = cl.Builder()
    sizes = b.op("Shape", b.input((None, 3)))
    for _ in range(40):
        sizes = b.mul(sizes, sizes)
    assert b.build().known(sizes) is None


def test_a_shape_that_is_squared_again_and_again_is_refused():
    b = cl.Builder()
    x = b.input((3,))
    with pytest.raises(cl.ConvlabError, match="beyond 64 bits"):
        for _ in range(40):
            x = b.op("Reshape", b.mul(x, b.expand_dims(x, 1)), np.array([-1]))
