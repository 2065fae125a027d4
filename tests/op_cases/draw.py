"""What a case is, and the random choices that cases are made from."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from convlab import Graph, Node

CASES = {}


@dataclass
class Case:
    """Arrays among the operands are inputs of the graph; lists and numbers are int32 constants."""

    operands: list
    want: object  # an array, or a list of them
    attrs: dict = field(default_factory=dict)
    dtype: str | None = None  # of the results, if not that of the data
    exact: bool = True
    fixed: tuple = ()  # inputs whose shape must be declared
    op: str = ""

    @property
    def results(self):
        return self.want if isinstance(self.want, list) else [self.want]

    def build(self, declare=lambda shape: shape, feed_all=False, feed_none=False):
        """The graph and its feeds. `declare` gives the declared shape for an input's actual one."""
        nodes, feeds = [], {}
        for index, operand in enumerate(self.operands):
            name, given = f"in{index}", isinstance(operand, np.ndarray)
            value = operand if given else np.array(operand, "int32")
            if (given or (feed_all and index not in self.fixed)) and not feed_none:
                shape = declare(value.shape) if given and index not in self.fixed else value.shape
                attrs = {"dtype": value.dtype.name, "shape": shape}
                nodes.append(Node(name, "Placeholder", (), attrs))
                feeds[name] = value
            else:
                nodes.append(Node(name, "Const", (), {"value": value}))
        outputs = ["y", *(f"y:{index}" for index in range(1, len(self.results)))]
        last = Node("y", self.op, [node.name for node in nodes], self.attrs, outputs)
        return Graph([*nodes, last], outputs), feeds

    def check(self, got, want):
        assert got.shape == want.shape, self
        assert got.dtype == self.dtype, self
        if self.exact:
            np.testing.assert_array_equal(got, want, err_msg=str(self))
        else:
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=2e-6, err_msg=str(self))


class Draw:
    def __init__(self, seed, dtype):
        self.rng, self.dtype = np.random.default_rng(seed), dtype

    def int(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def ints(self, low, high, count):
        return [self.int(low, high) for _ in range(count)]

    def flag(self):
        return bool(self.int(0, 1))

    def choice(self, *options):
        return options[self.int(0, len(options) - 1)]

    def shape(self, low=1, high=4):
        return self.ints(1, 4, self.int(low, high))

    def axis(self, rank):
        """An axis, and how a node may spell it."""
        axis = self.int(0, rank - 1)
        return axis, axis - rank * self.flag()

    def axes(self, rank):
        axes = [int(axis) for axis in self.rng.permutation(rank)[: self.int(0, rank)]]
        return axes, [axis - rank * self.flag() for axis in axes]

    def broadcastable(self, shape):
        return [self.choice(size, size, 1) for size in shape[self.int(0, len(shape)) :]]

    def data(self, shape, most=99):
        """Whole numbers other than 0, so that sums and products are exact."""
        signs = self.rng.choice([-1, 1], shape)
        return np.array(signs * self.rng.integers(1, most, shape, endpoint=True), self.dtype)

    def reals(self, shape, low=-8, high=8):
        return np.array(self.rng.uniform(low, high, shape), "float32")

    def truths(self, shape):
        return np.array(self.rng.random(shape) < 0.5)


def case(*ops):
    def register(make):
        CASES.update(dict.fromkeys(ops, make))
        return make

    return register


def draw_cases(op, count, dtype="float32"):
    for index in range(count):
        drawn = CASES[op](Draw([zlib.crc32(op.encode()), index], dtype), op)
        drawn.op, drawn.dtype = op, drawn.dtype or dtype
        yield drawn


def cells(shape, value):
    """The array whose cell at each index is `value(index)`."""
    return np.array([value(index) for index in np.ndindex(*shape)], "float64").reshape(shape)


def at(array, index):
    """The element that broadcasting reads for an index of the result."""
    index = index[len(index) - array.ndim :]
    return array[tuple(i if size > 1 else 0 for i, size in zip(index, array.shape))].item()


def put(index, axis, *entries):
    """An index or a shape with the entry on one axis replaced by any number of others."""
    return (*index[:axis], *entries, *index[axis + 1 :])
