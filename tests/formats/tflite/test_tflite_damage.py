"""Damaged files end in convlab's own errors, and never in a large allocation."""

import contextlib
import io
import tracemalloc
import zipfile

import numpy as np
import pytest

from convlab.core.builder import Builder
from convlab.core.tensors import Quantization
from convlab.formats.containers.flatbuffer import read, write
from convlab.support.errors import ConvlabError, ConvlabWarning, FormatError, LimitError
from tests.litert import File, packed, schema, table, unpacked


def whole_file():
    b, quant = Builder(), Quantization("int8", (0.5,), (1,))
    x = b.space_to_batch(b.input((None, 6, 6, 2)), 2, [(1, 1), (1, 1)])
    x = b.op("Quantize", b.batch_to_space(b.conv(x, kernel=2, depthwise=True), 2), quant=quant)
    scaled = Quantization("int8", (0.5, 0.25), (0, 0), 3)
    x = b.op("Conv2D", x, b.constant(np.ones((1, 1, 2, 2), "int8"), quant=scaled), quant=quant)
    x = b.op("MaxPool", b.op("Dequantize", x), ksize=(1, 2, 2, 1), strides=(1, 2, 2, 1))
    x = b.op("Reshape", b.op("ConcatV2", x, b.crop(x, [(0, 0)] * 3 + [(1, 0)]), 3), [-1, 3])
    b.op("Softmax", b.relu(b.op("MatMul", x, b.weights((3, 2)))))
    return write(b.build())


WHOLE = whole_file()


def mutations(count, seed=0):
    rng = np.random.default_rng(seed)
    words = np.array([0, 1, 2, 3, 9, 127, 255, 2**16, 2**24, 2**31 - 1, 2**31, 2**32 - 1], "uint32")
    for _ in range(count):
        data = np.frombuffer(WHOLE, "uint8").copy()
        for _ in range(rng.integers(1, 3)):
            if rng.integers(2):
                data[rng.integers(len(data))] = rng.integers(256)
            else:
                data.view("uint32")[rng.integers(len(data) // 4)] = rng.choice(words)
        yield data.tobytes()


@pytest.mark.filterwarnings("ignore::convlab.support.errors.ConvlabWarning")
def test_mutated_files_are_read_and_written_or_refused():
    refused = 0
    for data in mutations(200):
        try:
            graph = read(data)
        except (FormatError, LimitError):
            refused += 1
            continue
        with contextlib.suppress(ConvlabError):
            write(graph)
    assert 0 < refused < 200


@pytest.mark.parametrize("length", [0, 3, 8, *range(20, len(WHOLE) - 8, 211)])
def test_truncated_files(length):
    with pytest.raises(FormatError, match=r"truncated|TFL3"):
        read(WHOLE[:length])


def edited(change):
    model = unpacked(WHOLE)
    change(model, model.subgraphs[0])
    return packed(model)


def setting(pick, **fields):
    return edited(lambda model, graph: vars(pick(model, graph)).update(fields))


def per_channel(_, graph):
    quants = [tensor.quantization for tensor in graph.tensors if tensor.quantization]
    return next(quant for quant in quants if len(quant.scale) == 2)


DAMAGE = {
    "with a subgraph": setting(lambda m, g: m, subgraphs=[]),
    "input tensor 99 is out of range": setting(lambda m, g: g.operators[0], inputs=[99]),
    "output tensor -1 is out of range": setting(lambda m, g: g, outputs=[-1]),
    "operator code 99 is out of range": setting(lambda m, g: g.operators[0], opcodeIndex=99),
    "buffer 99 is out of range": setting(lambda m, g: g.tensors[1], buffer=99),
    "signature's tensor": setting(lambda m, g: m.signatureDefs[0].inputs[0], tensorIndex=99),
    "has a cycle": edited(lambda m, g: setattr(g.operators[0], "inputs", g.outputs)),
    "a value twice": edited(lambda m, g: setattr(g.operators[0], "outputs", g.inputs)),
    "but its buffer has 8": setting(lambda m, g: g.tensors[1], shape=[2**28]),
    "over the limit": setting(lambda m, g: g.tensors[0], shape=[2**30] * 4, shapeSignature=None),
    "declares the shape": setting(lambda m, g: g.tensors[1], shape=[-7]),
    "1,000 axes": setting(lambda m, g: g.tensors[1], shape=[1] * 1000),
    "unknown element type": setting(lambda m, g: g.tensors[1], type=99),
    "3 scales": setting(per_channel, scale=[1, 2, 3]),
    "not finite": setting(per_channel, scale=[1, np.nan]),
    "zero point outside": setting(per_channel, zeroPoint=[0, 999]),
    "data up to byte": setting(lambda m, g: m.buffers[1], offset=2**40, size=8),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_the_error_names_the_damage_and_little_is_allocated(message):
    tracemalloc.start()
    with pytest.raises((FormatError, LimitError), match=message):
        read(DAMAGE[message])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21


def test_an_absurd_vector_length():
    subgraph = schema.Model.GetRootAs(WHOLE).Subgraphs(0)._tab
    at = subgraph.Vector(subgraph.Offset(4)) - 4
    with pytest.raises(FormatError, match="2,147,483,647 entries for Tensors"):
        read(WHOLE[:at] + (2**31 - 1).to_bytes(4, "little") + WHOLE[at + 4 :])


def test_options_that_the_schema_lacks_are_not_dropped_silently():
    f = File()
    y = f.op("CUMSUM", [f.input([2])], f.tensor([2]), table("CumsumOptions"))
    f.subgraph.operators[0].builtinOptionsType = 250
    graph = read(f.finish(y))
    with pytest.raises(FormatError, match="newer than ai-edge-litert"):
        write(graph)


def test_damaged_appended_files_are_reported():
    file = io.BytesIO(WHOLE)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat")
    with pytest.warns(ConvlabWarning, match="appended"):
        read(file.getvalue().replace(b"txtcat", b"txtdog"))
