"""DeepLabV3 on MobileNetV2 as TensorFlow 1 froze it: with chains, batch norm and Identity reads."""

from dataclasses import replace

import numpy as np

import convlab as cl

# Channels, stride and rate of each block, for an output stride of 8.
BLOCKS = [
    *[(16, 1, 1), (24, 2, 1), (24, 1, 1), (32, 2, 1), (32, 1, 1), (32, 1, 1), (64, 1, 1)],
    *[(64, 1, 2)] * 3,
    *[(96, 1, 2)] * 3,
    *[(160, 1, 2), (160, 1, 4), (160, 1, 4), (320, 1, 4)],
]


class Frozen(cl.Builder):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def read(self, value):
        return self.op("Identity", value)

    def normalized(self, x, activation="Relu6", gain=1):
        scale, offset, mean, variance = self.rng.uniform(0.5, 1.5, (4, self.shape(x)[-1]))
        # As after training, the signal neither dies out nor saturates.
        values = (
            scale * (1.3 if activation else 0.9) * gain,
            (offset - 1) / 8,
            (mean - 1) / 8,
            variance,
        )
        figures = (self.read(value.astype("float32")) for value in values)
        x = self.read(self.op("FusedBatchNormV3", x, *figures))
        return self.op(activation, x) if activation else x

    def dense(self, x, filters, kernel=1, stride=1):
        weights = self.read(self.weights((kernel, kernel, self.shape(x)[-1], filters)))
        return self.conv(x, weights, stride=stride, padding="SAME")

    def depthwise(self, x, stride, rate):
        weights = self.read(self.rng.standard_normal((3, 3, self.shape(x)[-1], 1), "float32") / 3)
        if rate == 1:
            return self.conv(x, weights, depthwise=True, stride=stride, padding="SAME")
        paddings, crops = cl.chain_paddings(self.shape(x)[1:3], 3, rate)
        x = self.conv(self.space_to_batch(x, rate, paddings), weights, depthwise=True)
        return self.batch_to_space(x, rate, crops)

    def inverted_residual(self, x, channels, stride, rate, expand=True, gain=1):
        y = x = self.read(x)
        if expand:
            y = self.read(self.normalized(self.dense(y, 6 * self.shape(x)[-1])))
        y = self.read(self.normalized(self.depthwise(y, stride, rate)))
        y = self.normalized(self.dense(y, channels), activation=None, gain=gain)
        return self.read(self.add(x, y) if self.shape(x) == self.shape(y) else y)

    def resized(self, x, size):
        return self.op("ResizeBilinear", x, np.array(size, "int32"), align_corners=True)


def deeplab(size=513):
    b = Frozen()
    x = b.normalized(b.dense(b.input((1, size, size, 3)), 32, kernel=3, stride=2))
    for number, block in enumerate(BLOCKS):
        x = b.inverted_residual(x, *block, expand=number > 0)
    cells = b.shape(x)[1:3]
    pooled = b.op("AvgPool", x, ksize=(1, *cells, 1), strides=(1, *cells, 1), padding="VALID")
    pooled, plain = (b.normalized(b.dense(y, 256), "Relu") for y in (pooled, x))
    x = b.op("ConcatV2", b.resized(pooled, cells), plain, 3)
    x = b.bias_add(b.dense(b.normalized(b.dense(x, 256), "Relu"), 21))
    return b.build(b.op("Identity", b.resized(x, (size, size)), name="y"))


def stack(blocks):
    """Dilated blocks of about 50 nodes each in a row, on small tensors.

    Each adds little to its input. Hundreds of louder ones would blow rounding errors up to the size
    of the values, and the judge would need more samples and draws than for a few.
    """
    b = Frozen()
    x = b.input((1, 9, 9, 4))
    for _ in range(blocks):
        x = b.inverted_residual(x, 4, 1, 2, gain=0.1)
    return b.build(x)


def with_a_flipped_filter(graph, at):
    """The graph under other names, with the filter of its depthwise layer number `at` flipped."""
    layer = [node for node in graph.nodes if "Depthwise" in node.op][at]
    (weights,) = (node for node in graph.ancestors(layer.inputs[1:2]) if node.op == "Const")
    flipped = replace(weights, attrs={"value": weights.attrs["value"][::-1]})
    return renamed([flipped if node is weights else node for node in graph.nodes], graph.outputs)


def with_many_outputs(graph, optimized):
    """Both with each residual sum as an output; the second under other names, and in reverse."""
    ours, theirs = ([n.output for n in g.nodes if n.op == "AddV2"] for g in (graph, optimized))
    return cl.Graph(graph.nodes, ours), renamed(optimized.nodes, theirs[::-1])


def renamed(nodes, outputs):
    names = {node.output: f"t{number}" for number, node in enumerate(nodes)}
    return cl.Graph([node.renamed(names) for node in nodes], [names[name] for name in outputs])
