import operator
import random

import pytest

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
