"""Ops that sum up or describe a tensor."""

import math
from collections import defaultdict
from statistics import fmean, pvariance

import numpy as np

from tests.op_cases.draw import Case, at, case, cells, put

REDUCTIONS = {
    "All": all,
    "Any": any,
    "Max": max,
    "Mean": fmean,
    "Min": min,
    "Prod": math.prod,
    "Sum": sum,
}


@case(*REDUCTIONS)
def reduction(d, op):
    logical, keep = op in ("All", "Any"), d.flag()
    x = d.truths(d.shape()) if logical else d.data(d.shape(1, 2), 2 if op == "Prod" else 99)
    axes, spelled = d.axes(x.ndim)

    def reduced(index, entry):
        return tuple(
            entry if a in axes else i for a, i in enumerate(index) if keep or a not in axes
        )

    groups = defaultdict(list)
    for index in np.ndindex(x.shape):
        groups[reduced(index, 0)].append(x[index].item())
    want = cells(reduced(x.shape, 1), lambda index: REDUCTIONS[op](groups[index]))
    return Case([x, spelled], want, {"keep_dims": keep}, x.dtype.name, exact=op != "Mean")


@case("ArgMax", "ArgMin")
def position(d, op):
    x, dtype = d.data(d.shape(), 3), d.choice("int32", "int64")
    axis, spelled = d.axis(x.ndim)
    best, places = max if op == "ArgMax" else min, range(x.shape[axis])
    want = cells(
        put(x.shape, axis), lambda i: best(places, key=lambda k: x[*i[:axis], k, *i[axis:]])
    )
    return Case([x, spelled], want, {"output_type": dtype}, dtype)


@case("UnsortedSegmentSum")
def segment_sum(d, _):
    x, count = d.data(d.shape()), d.int(1, 4)
    ids = d.rng.integers(-1, count, x.shape[: d.int(1, x.ndim)])
    want = cells(
        [count, *x.shape[ids.ndim :]],
        lambda i: sum(x[*k, *i[1:]] for k in np.ndindex(ids.shape) if ids[k] == i[0]),
    )
    return Case([x, ids.tolist(), count], want)


@case("Softmax", "LogSoftmax")
def softmax(d, op):
    x = d.reals(d.shape()) + d.choice(0, 200)  # exp(200) overflows float32
    finish = math.log if op == "LogSoftmax" else float
    want = cells(x.shape, lambda i: finish(math.exp(x[i]) / sum(map(math.exp, x[i[:-1]]))))
    return Case([x], want, exact=False)


@case("SoftmaxAlong", "LogSoftmaxAlong")
def softmax_along(d, op):
    x, finish = d.reals(d.shape()), math.log if op == "LogSoftmaxAlong" else float
    axis, spelled = d.axis(x.ndim)

    def value(i):
        return finish(math.exp(x[i]) / sum(map(math.exp, x[put(i, axis, slice(None))])))

    return Case([x], cells(x.shape, value), {"axis": spelled}, exact=False)


@case("LocalResponseNorm")
def local_response_norm(d, _):
    x, size = d.reals([1, d.int(1, 5), *d.ints(1, 2, 2)]), d.choice(1, 3, 5)

    def value(i):
        near = [c for c in range(x.shape[1]) if abs(c - i[1]) <= size // 2]
        return x[i] / (2 + 0.5 * sum(float(x[put(i, 1, c)]) ** 2 for c in near) / size) ** 0.75

    attrs = {"size": size, "alpha": 0.5, "beta": 0.75, "bias": 2.0}
    return Case([x], cells(x.shape, value), attrs, exact=False)


def standard_score(value, peers, epsilon):
    peers = peers.ravel().tolist()
    return (value - fmean(peers)) / math.sqrt(pvariance(peers) + epsilon)


@case("LayerNorm")
def layer_norm(d, _):
    x, epsilon = d.reals(d.shape(), -2, 2), d.choice(0.25, 1.5)
    axis, spelled = d.axis(x.ndim)
    scale, *offset = (d.reals(d.broadcastable(x.shape[axis:]), -2, 2) for _ in range(d.int(1, 2)))
    want = cells(
        x.shape,
        lambda i: (
            standard_score(x[i], x[i[:axis]], epsilon) * at(scale, i)
            + sum(at(addend, i) for addend in offset)
        ),
    )
    return Case([x, scale, *offset], want, {"axis": spelled, "epsilon": epsilon}, exact=False)


@case("InstanceNorm")
def instance_norm(d, _):
    x, first, epsilon = d.reals(d.shape(3, 4), -2, 2), d.flag(), d.choice(0.25, 1.5)
    axis = 1 if first else -1
    scale, offset = (d.reals([x.shape[axis]], -2, 2) for _ in range(2))

    def value(i):
        plane = x[i[0], i[1]] if first else x[i[0], ..., i[-1]]
        return standard_score(x[i], plane, epsilon) * scale[i[axis]] + offset[i[axis]]

    attrs = {"epsilon": epsilon, "data_format": "NCHW" if first else "NHWC"}
    return Case([x, scale, offset], cells(x.shape, value), attrs, exact=False)


@case("L2Normalize")
def l2_normalize(d, _):
    x, epsilon = d.reals(d.shape()) * np.float32(d.choice(1, 1, 1e-7)), d.choice(1e-12, 1e-12, 30.0)
    axis, spelled = d.axis(x.ndim)
    want = cells(
        x.shape, lambda i: x[i] / max(math.hypot(*x[put(i, axis, slice(None))]), epsilon**0.5)
    )
    return Case([x], want, {"axis": spelled, "epsilon": epsilon}, exact=False)


@case("Einsum")
def einsum(d, _):
    """Here S and T are the axes that "..." stands for, and the only ones that broadcast."""
    sizes, stack = dict(zip("ijklST", d.ints(1, 3, 6))), d.choice("", "", "T", "ST")
    named = ["".join(d.rng.choice([*"ijkl"], d.int(0, 3))) for _ in range(d.choice(1, 2, 2, 2, 3))]
    used = sorted(set("".join(named)))
    implicit = not d.int(0, 3)
    kept = "".join(d.rng.permutation(used)[: d.int(0, len(used))])
    kept = "".join(c for c in used if "".join(named).count(c) == 1) if implicit else kept
    terms = [stack[bool(index) * d.int(0, 2) :] + term for index, term in enumerate(named)]
    operands = [
        d.data([1 if index and c in stack and d.flag() else sizes[c] for c in term], 9)
        for index, term in enumerate(terms)
    ]
    want, loops = np.zeros([sizes[c] for c in stack + kept]), [*stack, *used]
    for index in np.ndindex(*(sizes[c] for c in loops)):
        place = dict(zip(loops, index))
        factors = (at(x, tuple(map(place.get, term))) for x, term in zip(operands, terms))
        want[tuple(map(place.get, stack + kept))] += math.prod(factors)
    dots = "..." * bool(stack)
    equation = ",".join(dots + term for term in named) + ("" if implicit else f"->{dots}{kept}")
    return Case(operands, want, {"equation": equation})


@case("Shape", "Size", "Rank")
def measure(d, op):
    x, dtype = d.data(d.shape(0)), "int32" if op == "Rank" else d.choice("int32", "int64")
    want = np.array({"Shape": x.shape, "Size": x.size, "Rank": x.ndim}[op])
    return Case([x], want, {} if op == "Rank" else {"out_type": dtype}, dtype)


@case("Range")
def count(d, _):
    start, step = d.int(-5, 5), d.choice(1, 2, 3, -1, -2)
    limit, unit = start + d.int(0, 9) * (1 if step > 0 else -1), 1 if d.dtype == "int32" else 0.25
    operands = [np.array(bound * unit, d.dtype) for bound in (start, limit, step)]
    return Case(operands, np.array([value * unit for value in range(start, limit, step)]))
