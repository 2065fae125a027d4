"""An ONNX file rewritten with every step checked, against onnxslim with its own check."""

import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxslim

import convlab as cl
from tests.benchmarks.timing import Ratio, best_seconds, print_ratios


def resnet(size, width, blocks):
    """As PyTorch exports one in training's form: channels first, with its batch norms."""
    b, rng = cl.Builder(), np.random.default_rng(0)

    def layer(x, filters, kernel=3, stride=1):
        padding = [(kernel // 2,) * 2] * 2
        options = {"kernel": kernel, "stride": stride, "padding": padding, "channels_first": True}
        x = b.conv(x, filters=filters, **options)
        scale, offset, mean, variance = rng.uniform(0.5, 1.5, (4, filters)).astype("float32")
        statistics = scale, offset - 1, mean - 1, variance
        return b.op("FusedBatchNormV3", x, *statistics, data_format="NCHW")

    x = b.relu(layer(b.input((1, 3, size, size)), width, 7, 4))
    for stage in range(4):
        for block in range(blocks):
            filters, stride = width << stage, 1 + (stage > 0 and not block)
            y = layer(b.relu(layer(x, filters, stride=stride)), filters)
            x = b.relu(b.add(y, x if stride == 1 else layer(x, filters, 1, stride)))
    return b.build(b.op("Mean", x, [2, 3]))


def tcn(channels=32):
    """With PyTorch's causal layers, which pad both sides and chomp."""
    b = cl.Builder()
    x = b.input((None, channels, 256))
    for rate in (1, 2, 4, 8, 16, 32):
        y = x
        for _ in range(2):
            options = {"dilation": rate, "padding": [(2 * rate,) * 2], "channels_first": True}
            y = b.bias_add(b.conv(y, filters=channels, **options), channels_first=True)
            y = b.relu(b.crop(y, [(0, 0), (0, 0), (0, 2 * rate)]))
        x = b.relu(b.add(x, y))
    return cl.optimize(b.build(x), ["fuse-bias"]).graph


def node_count(path):
    return sum(node.op_type != "Constant" for node in onnx.load(path).graph.node)


def compared(title, graph, folder):
    source, ours, theirs = (str(Path(folder) / f"{name}.onnx") for name in ("in", "ours", "theirs"))
    cl.save(graph, source)

    def rewrite():
        trace = cl.optimize(cl.load(source))
        assert all(step.check.agrees for step in trace.steps)
        cl.save(trace.graph, ours)

    def slim():
        with contextlib.redirect_stdout(io.StringIO()):
            onnxslim.slim(source, theirs, model_check=True)

    seconds = best_seconds([rewrite, slim], rounds=3)
    yield Ratio(f"{title}: read, rewrite, check, write", seconds[0], "onnxslim", seconds[1], 1)
    yield Ratio(f"{title}: nodes left", node_count(ours), "onnxslim", node_count(theirs), 1, str)


def main(_):
    models = {
        "ResNet-18, 224×224": resnet(224, 64, 2),
        "A narrow ResNet, 32×32": resnet(32, 8, 1),
        "A TCN of 12 layers": tcn(),
    }
    with tempfile.TemporaryDirectory() as folder:
        print_ratios(row for name, graph in models.items() for row in compared(name, graph, folder))
