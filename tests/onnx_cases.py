"""Random uses of each ONNX op that convlab reads, in each opset that spells it in its own way."""

import zlib
from dataclasses import dataclass, field

import numpy as np
from onnx import defs, numpy_helper

from convlab.formats.dialects.onnx.table import ELEMENTWISE, REDUCTIONS, SINCE
from tests.onnx_models import ints, model, node
from tests.op_cases.draw import Draw

USES = {}
END = 2**63 - 1


@dataclass
class Use:
    """The first `fed` operands are inputs and the others constants. None is one left out."""

    operands: list
    attrs: dict = field(default_factory=dict)
    fed: int = 1
    results: int = 1
    free: tuple = (0,)  # axes of the first operand whose size need not be declared
    most_ops: int = 1  # that it is written back as
    op: str = ""
    opset: int = 0

    @property
    def feeds(self):
        return {f"in{at}": x for at, x in enumerate(self.operands[: self.fed])}

    def model(self, free=False):
        given = {f"in{at}": x for at, x in enumerate(self.operands)}
        names = ",".join(name * (x is not None) for name, x in given.items()).rstrip(",")
        constants = {n: x for n, x in given.items() if n not in self.feeds and x is not None}
        outputs = [f"y{at}" for at in range(self.results)]
        nodes = [node(self.op, names, ",".join(outputs), **self.attrs)]
        proto = model(nodes, self.feeds, constants, outputs, self.opset)
        dims = proto.graph.input[0].type.tensor_type.shape.dim if self.fed else []
        for axis, dim in enumerate(dims):
            if free and axis in self.free:
                dim.dim_param = f"size{axis}"
        return proto


def use(*ops, since=11, until=28):
    def register(make):
        USES.update({op: (make, max(since, SINCE.get(op, 0)), until) for op in ops})
        return make

    return register


def draw_uses(op, count):
    make, since, until = USES[op]
    until = since if op == "Swish" else until  # ONNX Runtime has it in no later opset
    until = min(until, defs.onnx_opset_version())
    opsets = [n for n in (7, 9, 10, 11, 12, 13, 15, 18, 19, 21, 24, 28) if since <= n <= until]
    for index in range(count):
        d = Draw([zlib.crc32(op.encode()), index], "float32")
        d.opset = opsets[index % len(opsets)]
        drawn = make(d, op)
        drawn.op, drawn.opset = op, d.opset
        yield drawn


def setting(d, since, key, values, operands, attrs):
    """Integers as an operand, or as an attribute in an older opset."""
    if d.opset >= since:
        operands.append(ints(*values))
    else:
        attrs[key] = values


_LOGIC, _POSITIVE = ("And", "Or", "Xor"), ("Log", "Sqrt", "Reciprocal")
_BINARY = ("Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "Mean", "Equal", "Greater", "Less")
_BINARY += ("GreaterOrEqual", "LessOrEqual")
_SETTINGS = {
    "Elu": {"alpha": (1.0, 0.5)},
    "Gelu": {"approximate": ("none", "tanh")},
    "HardSigmoid": {"alpha": (0.2, 1 / 6), "beta": (0.5, 0.3)},
    "LeakyRelu": {"alpha": (0.01, 0.3)},
    "Selu": {"gamma": (1.0507010221481323, 2.0)},
    "Swish": {"alpha": (1.0, 1.7)},
}


@use(*{*ELEMENTWISE, *_SETTINGS, "Identity", "Dropout"} - {*_LOGIC, *_BINARY, "PRelu", "Where"})
def unary(d, op):
    x = (
        d.truths(d.shape())
        if op == "Not"
        else d.reals(d.shape(), 0.1 if op in _POSITIVE else -4, 4)
    )
    attrs = {key: d.choice(*values) for key, values in _SETTINGS.get(op, {}).items() if d.flag()}
    return Use([x], attrs, most_ops=1 + (op == "Selu"))


@use(*_BINARY, *_LOGIC, "PRelu", "Where")
def binary(d, op):
    shape = d.shape()
    make = d.truths if op in _LOGIC else lambda sizes: d.data(sizes, 3)
    operands = [make(shape), make(d.broadcastable(shape))]
    if op in ("Add", "Sub", "Mul", "Div") and d.flag():
        operands = [x.astype("int64") for x in operands]
    if op == "Where":
        operands.insert(0, d.truths(shape))
    return Use(operands, fed=d.int(1, 2), most_ops=1 + (op == "Mean"))


@use("Pow", since=12)
def power(d, _):
    shape = d.shape()
    exponent = d.data(d.broadcastable(shape), 2).astype(d.choice("float32", "int64"))
    return Use([d.reals(shape, 0.5, 3), exponent])


@use("Mod")
def modulo(d, _):
    return Use([d.data([5], 9).astype("int32"), d.data([5], 4).astype("int32")], fed=2)


@use("Clip", since=7)
def clip(d, _):
    low, high = d.choice((0, 6), (-1, 1), (0, None), (None, 2), (-2, 3), (2, 1))
    if d.opset < 11:
        return Use([d.reals([9])], {"min": float(low or 0), "max": 6.0})
    bounds = [None if end is None else np.float32(end) for end in (low, high)]
    return Use([d.reals([9]), *bounds], most_ops=1 + (low == 2))


@use("Cast", "CastLike", since=15)
def cast(d, op):
    x, to = d.reals([7], 0, 9), d.choice("int32", "uint8", "float64", "float16", "bool")
    like = numpy_helper.from_array(np.zeros(1, to))
    return Use([x], {"to": like.data_type}) if op == "Cast" else Use([x, np.zeros(1, to)])


@use(*REDUCTIONS, "ReduceL1", "ReduceL2", "ReduceSumSquare")
def reduce(d, op):
    operands, attrs = [d.reals(d.shape(), -2, 2)], {"keepdims": d.int(0, 1)}
    if axes := d.axes(operands[0].ndim)[1]:
        setting(d, 13 if op == "ReduceSum" else 18, "axes", axes, operands, attrs)
    return Use(operands, attrs, most_ops=1 + (op in ("ReduceL1", "ReduceSumSquare")))


@use("GlobalAveragePool", "GlobalMaxPool", since=7)
def global_pool(d, _):
    return Use([d.reals(d.shape(3, 5))], free=(0, 2))


@use("ArgMax", "ArgMin", since=12)
def position(d, _):
    x, last = d.data(d.shape(), 2), d.int(0, 1)
    attrs = {"axis": d.axis(x.ndim)[1], "keepdims": d.int(0, 1), "select_last_index": last}
    return Use([x], attrs, most_ops=1 + 4 * last)


@use("Softmax", "LogSoftmax")
def softmax(d, _):
    x = d.reals(d.shape(2, 4))
    attrs = {"axis": d.axis(x.ndim)[1]} if d.int(0, 3) else {}
    return Use([x], attrs, most_ops=1 if d.opset >= 13 else 3)


def window(d, rank, kernel, dilated=True):
    attrs = {"strides": d.ints(1, 3, rank)}
    mode = d.choice("NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    if mode == "NOTSET":
        attrs["pads"] = [d.int(0, k - 1) for k in kernel * 2]
    elif mode != "VALID":  # ONNX Runtime pads only windows that overlap, and that are not dilated
        attrs["strides"], dilated = list(map(min, attrs["strides"], kernel)), False
    return attrs | {"auto_pad": mode} | ({"dilations": d.ints(1, 2, rank)} if dilated else {})


def free_axes(attrs, rank):
    return (0,) if attrs["auto_pad"].startswith("SAME") else (0, *range(2, 2 + rank))


@use("Conv", "ConvTranspose", since=7)
def convolution(d, op):
    rank, groups, (reads, writes) = d.int(1, 3), d.choice(1, 1, 2, 3), d.ints(1, 2, 2)
    kernel = d.ints(1, 3, rank)
    attrs = window(d, rank, kernel) | {"group": groups}
    x = d.reals([d.int(1, 2), groups * reads, *d.ints(5, 7, rank)], -1, 1)
    channels = [groups * writes, reads] if op == "Conv" else [groups * reads, writes]
    if op == "ConvTranspose" and attrs["auto_pad"] in ("NOTSET", "VALID"):
        attrs["output_padding"] = [d.int(0, stride - 1) for stride in attrs["strides"]]
    elif op == "ConvTranspose" and d.flag():
        attrs["output_shape"] = [
            n * s - d.int(0, s - 1) for n, s in zip(x.shape[2:], attrs["strides"])
        ]
    bias = d.choice(None, d.reals([groups * writes]))
    operands = [x, d.reals([*channels, *kernel], -1, 1), bias]
    return Use(operands, attrs, fed=d.choice(1, 1, 1, 2), free=free_axes(attrs, rank))


@use("MaxPool", "AveragePool", since=10)
def pool(d, op):
    rank = d.int(1, 3)
    kernel = d.ints(1, 3, rank)
    attrs = window(d, rank, kernel, op == "MaxPool" or d.opset >= 19) | {"kernel_shape": kernel}
    if attrs["auto_pad"] == "NOTSET" and (op == "MaxPool" or d.opset >= 19):
        attrs["ceil_mode"] = d.int(0, 1)
    if op == "AveragePool":
        attrs["count_include_pad"] = d.int(0, 1)
    return Use([d.reals([1, 2, *d.ints(5, 8, rank)])], attrs, free=free_axes(attrs, rank))


@use("Gemm")
def gemm(d, _):
    (m, k, n), flips, scaled = d.ints(1, 4, 3), d.ints(0, 1, 2), not d.int(0, 3)
    a, b = (d.reals(s[:: -1 if flip else 1]) for s, flip in zip(([m, k], [k, n]), flips))
    attrs = {"transA": flips[0], "transB": flips[1]} | (
        {"alpha": 0.5, "beta": 2.0} if scaled else {}
    )
    c = d.choice(None, d.reals([n]), d.reals(d.broadcastable([m, n])))
    return Use([a, b, c], attrs, fed=d.int(1, 2), free=(), most_ops=1 + 3 * scaled)


@use("MatMul")
def matmul(d, _):
    (m, k, n), stack = d.ints(1, 4, 3), d.shape(0, 2)
    a, b = d.choice([k], [m, k], [*stack, m, k]), d.choice([k], [k, n], [*stack, k, n])
    vectors = (len(a) == 1) + (len(b) == 1)
    return Use([d.reals(a), d.reals(b)], fed=d.int(1, 2), free=(), most_ops=1 + 2 * vectors)


@use("Einsum")
def einsum(d, _):
    return Use(
        [d.reals([2, 3, 4]), d.reals([4, 2])], {"equation": d.choice("bij,jk->bki", "...j,jk")}
    )


@use("BatchNormalization", "InstanceNormalization", since=9)
def channel_norm(d, op):
    x = d.reals([2, 3, *d.ints(2, 4, d.int(op != "BatchNormalization", 3))])
    statistics = [d.reals([3]), d.reals([3], 0.1, 2)] if op == "BatchNormalization" else []
    return Use([x, d.reals([3]), d.reals([3]), *statistics], {"epsilon": 0.1}, free=(0, 2))


@use("LayerNormalization")
def layer_norm(d, _):
    x, results = d.reals(d.shape(), -2, 2), d.choice(1, 1, 3)
    axis, spelled = d.axis(x.ndim)
    affine = [d.reals(x.shape[axis:]) for _ in range(d.int(1, 2))]
    attrs = {"axis": spelled, "epsilon": 0.1}
    return Use([x, *affine], attrs, results=results, free=(), most_ops=1 if results == 1 else 8)


@use("GroupNormalization", since=21)
def group_norm(d, _):
    operands = [d.reals([2, 6, 3, 2]), d.reals([6]), d.reals([6])]
    return Use(operands, {"num_groups": d.choice(1, 2, 3)}, free=(0, 2), most_ops=5)


@use("LpNormalization")
def lp_norm(d, _):
    x = d.reals(d.shape()) * d.choice(1, 1, 0)
    return Use([x], {"axis": d.axis(x.ndim)[1]})


@use("LRN")
def local_response(d, _):
    return Use([d.reals([2, 5, 2, 3])], {"size": d.choice(1, 3, 5), "alpha": 0.3, "bias": 2.0})


@use("Resize")
def resize(d, _):
    mode = d.choice("nearest", "nearest", "linear", "linear", "cubic")
    x = d.reals([1, 2, *d.ints(2, 7, 2 if mode == "cubic" else d.int(1, 3))])
    grids = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    grid = d.choice(*grids, *["half_pixel_symmetric"] * (d.opset >= 19))
    attrs = {"mode": mode, "coordinate_transformation_mode": grid}
    if mode == "nearest":
        attrs["nearest_mode"] = d.choice("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    elif mode == "cubic":
        attrs |= {"cubic_coeff_a": d.choice(-0.5, -0.75), "exclude_outside": d.int(0, 1)}
    if mode == "linear" and d.opset >= 18 and x.ndim == 4 and grid == "half_pixel":
        attrs |= {"antialias": 1, "exclude_outside": 1}  # the one way that ONNX Runtime has
    nothing = np.zeros(0, "float32") if d.opset < 13 else None
    if d.flag():
        sizes = ints(1, 2, *d.ints(1, 12, x.ndim - 2))
        return Use([x, nothing, nothing, sizes], attrs, free=(2, 3, 4))
    scales = np.float32([1, 1, *(d.choice(0.5, 0.7, 1.5, 2, 3) for _ in x.shape[2:])])
    return Use([x, nothing, scales], attrs, free=(0, 2, 3, 4))


@use("Upsample", since=7, until=9)
def upsample(d, _):
    x, attrs = d.reals([1, 2, 3, 4]), {"mode": d.choice("nearest", "linear")}
    scales = [1.0, 1.0, d.choice(2.0, 3.0), d.choice(1.0, 1.5)]
    return (
        Use([x, np.float32(scales)], attrs) if d.opset > 8 else Use([x], attrs | {"scales": scales})
    )


@use("Shape", "Size", since=15)
def shape(d, op):
    part = {"start": d.int(-4, 4), "end": d.int(-4, 4)} if op == "Shape" and d.flag() else {}
    return Use([d.reals(d.shape())], part)


@use("Range")
def steps(d, _):
    return Use(
        [np.array(n, "int64") for n in (d.int(0, 9), d.int(0, 9), d.choice(1, 2, -3))], fed=2
    )


@use("ConstantOfShape")
def filled(d, _):
    value = {"value": numpy_helper.from_array(np.int32([7]))} if d.flag() else {}
    return Use([ints(*d.shape())], value, free=())


@use("Reshape", since=7)
def reshape(d, _):
    shape = d.choice([0, -1], [0, 4, 3], [-1, 2, 0], [2, 12], [0, 0, 2, 2], [1, -1, 1])
    fed = d.choice(1, 1, 2)
    return Use([d.reals([2, 3, 4]), ints(*shape)], fed=fed, free=(0, 2))


@use("Flatten")
def flatten(d, _):
    x = d.reals(d.shape())
    return Use([x], {"axis": d.int(-x.ndim, x.ndim)}, free=(0, 2))


@use("Squeeze", "Unsqueeze")
def view(d, op):
    wide = d.shape(2, 4)
    axes, spelled = d.axes(len(wide))
    axes, spelled = axes or [0], spelled or [0]
    shape = [1 if a in axes else n for a, n in enumerate(wide) if op == "Squeeze" or a not in axes]
    operands, attrs = [d.reals(shape)], {}
    setting(d, 13, "axes", spelled, operands, attrs)
    return Use(operands, attrs)


@use("Transpose")
def transpose(d, _):
    x = d.reals(d.shape())
    return Use([x], {"perm": d.rng.permutation(x.ndim).tolist()} if d.int(0, 3) else {})


@use("Expand", "Tile")
def repeat(d, op):
    shape = d.shape()
    if op == "Tile":
        return Use([d.reals(shape), ints(*d.ints(1, 2, len(shape)))], fed=d.int(1, 2))
    return Use(
        [d.reals(d.broadcastable(shape) or [1]), ints(*d.broadcastable(shape) or [1])],
        fed=d.int(1, 2),
        most_ops=2,
    )


@use("Concat")
def concat(d, _):
    shape = d.shape()
    axis, spelled = d.axis(len(shape))
    parts = [[d.int(1, 3) if a == axis else n for a, n in enumerate(shape)] for _ in range(3)]
    return Use([*map(d.reals, parts[: d.int(1, 3)])], {"axis": spelled}, free=(axis,))


@use("Split")
def split(d, _):
    _, spelled = d.axis(2)
    operands, attrs, lengths = [d.reals([6, 6])], {"axis": spelled}, d.choice([1, 2, 3], [2, 2, 2])
    if lengths[0] == 1:
        setting(d, 13, "split", lengths, operands, attrs)
    elif d.opset >= 18:
        operands, attrs = [d.reals([d.choice(6, 8)] * 2)], attrs | {"num_outputs": 3}
    return Use(operands, attrs, results=3, free=(0, 1))


@use("Slice", since=9)
def slicing(d, _):
    x = d.reals(d.ints(1, 5, 3))
    axes = d.axes(3)[d.opset >= 11] or [0]
    starts, ends = ([d.choice(*d.ints(-6, 6, 4), END - 1, -END) for _ in axes] for _ in range(2))
    if d.opset < 10:
        return Use([x], {"starts": starts, "ends": ends, "axes": axes})
    operands = [
        x,
        *(ints(*v) for v in (starts, ends, axes, [d.choice(1, 2, -1, -2) for _ in axes])),
    ]
    return Use(operands, fed=d.choice(1, 1, 3), free=(0, 1, 2))


@use("Gather", "GatherND")
def gather(d, op):
    x, indices = (
        d.reals([3, 3, 3]),
        d.rng.integers(-3, 3, [*d.shape(0, 2), *[2] * (op != "Gather")]),
    )
    attrs = {"axis": d.axis(3)[1]} if op == "Gather" else {}
    return Use([x, np.array(indices)], attrs, fed=d.int(1, 2), free=(0, 1))


@use("Pad", since=10)
def pad(d, _):
    x, mode = d.reals(d.ints(3, 5, 3)), d.choice("constant", "reflect", "edge", "constant")
    mode = "wrap" if d.opset >= 19 and not d.int(0, 3) else mode
    crops = mode == "constant" and not d.int(0, 2)
    pads, fill = d.ints(-crops, 2, 6), d.choice(None, np.float32(0), np.float32(3))
    if d.opset < 11:
        return Use([x], {"mode": mode, "pads": pads, "value": 2.0}, most_ops=1 + crops)
    if d.opset >= 18 and d.flag():
        return Use([x, ints(*pads[:4]), fill, ints(-1, 0)], {"mode": mode}, most_ops=1 + crops)
    fed = 1 if crops else d.int(1, 2)
    return Use([x, ints(*pads), fill], {"mode": mode}, fed, free=(0, 2), most_ops=1 + crops)


@use("DepthToSpace", "SpaceToDepth")
def blocks(d, op):
    b, has_mode = d.int(2, 3), op == "DepthToSpace" or d.opset >= 28
    attrs = {"blocksize": b} | ({"mode": d.choice("DCR", "CRD")} if has_mode else {})
    return Use([d.reals([2, 2 * b * b, b, 2 * b])], attrs, free=(0, 2, 3))


@use("QuantizeLinear", "DequantizeLinear", since=10)
def linear(d, op):
    """Every other value is a tie."""
    dtype, shape = d.choice("int8", "uint8"), d.choice((), (), (3,) if d.opset >= 13 else ())
    scale = np.array(d.rng.choice([0.25, 0.5, 2], shape), "float32")
    zero, attrs = d.rng.integers(0, 9, shape).astype(dtype), {"axis": -1} if shape else {}
    if op == "DequantizeLinear":
        x = d.rng.integers(0, 100, (4, 3)).astype(dtype)
        return Use([x, scale, np.array(zero)], attrs, most_ops=3 if shape else 1)
    x = (d.rng.integers(-600, 600, (40, 3)) / 2 * scale).astype("float32")
    return Use([x, scale, d.choice(None, np.array(zero))], attrs)
