"""Sparse constants, normalization, and the custom operators that convlab has a word for."""

import struct

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import convlab as cl
from convlab.formats.containers.flatbuffer import read, write
from tests.litert import XNNPACK, File, litert_outputs, operator_names, packed, table

RNG = np.random.default_rng(0)


def sparse_file(dense, order, block, sparse_levels):
    """x + DENSIFY(dense), with the last axis in blocks if `block` is not 0."""
    tree = (dense.reshape(*dense.shape[:-1], -1, block) if block else dense).transpose(order)
    nodes, levels = [tree], []
    for depth, size in enumerate(tree.shape):
        is_sparse = depth in sparse_levels
        kept = [[i for i in range(size) if not is_sparse or node[i].any()] for node in nodes]
        nodes = [node[i] for node, children in zip(nodes, kept) for i in children]
        lists = {
            "format": schema.DimensionType.SPARSE_CSR,
            "arraySegmentsType": schema.SparseIndexVector.Int32Vector,
            "arraySegments": table("Int32Vector", values=np.cumsum([0, *map(len, kept)]).tolist()),
            "arrayIndicesType": schema.SparseIndexVector.Uint8Vector,
            "arrayIndices": table("Uint8Vector", values=[i for row in kept for i in row]),
        }
        levels.append(table("DimensionMetadata", **(lists if is_sparse else {"denseSize": size})))
    f, blocked = File(), [dense.ndim - 1] * bool(block)
    layout = table("SparsityParameters", traversalOrder=order, blockMap=blocked, dimMetadata=levels)
    stored = f.tensor(dense.shape, buffer=f.buffer(np.array(nodes).tobytes()), sparsity=layout)
    weights = f.op("DENSIFY", [stored], f.tensor(dense.shape, name="w"))
    f.finish(f.op("ADD", [f.input(dense.shape), weights], f.tensor(dense.shape)))
    return f.model


def thinned(*shape):
    return RNG.standard_normal(shape, "float32") * (RNG.random(shape) < 0.3)


@pytest.mark.parametrize(
    ("shape", "order", "block", "sparse_levels"),
    [
        ((5, 6), [0, 1], 0, [1]),
        ((5, 6), [1, 0], 0, [0, 1]),
        ((5, 6), [0, 1, 2], 2, [1]),
        ((3, 1, 2, 8), [0, 1, 2, 3, 4], 4, [3]),
    ],
)
def test_a_sparse_constant_is_read_as_dense_and_written_as_sparse(
    shape, order, block, sparse_levels
):
    dense, x = thinned(*shape), thinned(*shape)
    graph = read(data := packed(sparse_file(dense, order, block, sparse_levels)))
    np.testing.assert_array_equal(graph.known("w"), dense)
    for file in (data, write(graph)):
        assert operator_names(file) == ["DENSIFY", "ADD"]
        np.testing.assert_array_equal(litert_outputs(file, [x])[0], x + dense)


def test_a_sparse_constant_that_has_changed_is_written_in_full():
    dense = thinned(5, 6)
    graph = read(packed(sparse_file(dense, [0, 1], 0, [1])))
    new = cl.Node("w", "Const", (), {"value": dense + 1})
    nodes = [new if node.name == "w" else node for node in graph.nodes]
    data = write(cl.Graph(nodes, graph.outputs, graph.inputs, graph.metadata))
    np.testing.assert_array_equal(litert_outputs(data, [0 * dense])[0], dense + 1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda layout: layout.dimMetadata[1].arrayIndices.values.__setitem__(0, 6),
        lambda layout: layout.dimMetadata[1].arraySegments.values.__setitem__(1, 2**31 - 1),
        lambda layout: layout.dimMetadata[1].arraySegments.values.pop(),
        lambda layout: setattr(layout.dimMetadata[0], "denseSize", 2**30),
        lambda layout: setattr(layout, "traversalOrder", [0, 0]),
        lambda layout: setattr(layout, "blockMap", [7]),
    ],
)
def test_a_damaged_sparse_constant(damage):
    model = sparse_file(thinned(5, 6), [0, 1], 0, [1])
    damage(model.subgraphs[0].tensors[0].sparsity)
    with pytest.raises(cl.ConvlabError, match="sparse tensor 't0' is damaged"):
        read(packed(model))


@pytest.mark.parametrize(
    ("padding", "kernel", "strides", "sizes", "result"),
    [
        (1, (2, 2), (2, 2), (4, 6), (8, 12)),
        (1, (4, 3), (2, 3), (4, 3), (8, 9)),
        (1, (3, 3), (2, 2), (3, 4), (5, 8)),
        (2, (3, 2), (2, 1), (3, 4), (7, 5)),
    ],
)
def test_mediapipes_transposed_convolution(padding, kernel, strides, sizes, result):
    """XNNPACK has a kernel for it."""
    f, x = File(), RNG.standard_normal((1, *sizes, 2), "float32")
    weights, bias = (f.constant(RNG.standard_normal(s, "float32")) for s in ((3, *kernel, 2), 3))
    custom = {
        "custom": "Convolution2DTransposeBias",
        "customOptions": [*struct.pack("<3i", padding, *strides[::-1])],
    }
    y = f.op("CUSTOM", [f.input(x.shape), weights, bias], f.tensor((1, *result, 3)), **custom)
    graph = read(data := f.finish(y))
    (wanted,) = litert_outputs(data, [x], XNNPACK)
    np.testing.assert_allclose(*cl.run(graph, {graph.inputs[0]: x}).values(), wanted, atol=1e-5)
    with pytest.warns(cl.ConvlabWarning, match="version 3 of TRANSPOSE_CONV"):
        written = write(graph)
    assert operator_names(written) == ["TRANSPOSE_CONV"]
    np.testing.assert_allclose(*litert_outputs(written, [x]), wanted, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_l2_normalization(dtype):
    f, x = File(), np.array([[3, -4, 0], [0, 0, 0], [1, 100, 7]], dtype)
    scales = [None, None] if dtype == "float32" else [[0.5], [1 / 128]]
    given, result = f.input(x.shape, dtype, scales[0]), f.tensor(x.shape, dtype, scales[1])
    graph = read(data := f.finish(f.op("L2_NORMALIZATION", [given], result)))
    assert graph.nodes[-1].op == "L2Normalize"
    assert operator_names(write(graph)) == ["L2_NORMALIZATION"]
    np.testing.assert_allclose(*cl.run(graph, {"t0": x}).values(), *litert_outputs(data, [x]), 1e-6)


def test_a_file_from_vela_is_named_as_such():
    f = File()
    operands = [f.constant(np.arange(8, dtype="uint8")), f.tensor([64], "uint8"), f.input([4])]
    with pytest.raises(cl.ConvlabError, match="Vela has compiled this model"):
        read(f.finish(f.op("CUSTOM", operands, f.tensor([4]), custom="ethos-u")))
