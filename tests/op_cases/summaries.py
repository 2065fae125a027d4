"""Ops that sum up or describe a tensor."""

import math
from collections import defaultdict
from statistics import fmean

import numpy as np

from tests.op_cases.draw import Case, case, cells, put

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
