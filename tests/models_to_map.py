"""A residual network with dilated chains, named by scope, flatly, or as the converter would."""

import convlab as cl

BLOCKS = 24


def residual_network(naming="scoped", blocks=BLOCKS, wrong=None, strided=None):
    """Each block has 7 nodes, of which 3 are a chain.

    Block `wrong` has a Sigmoid for its ReLU, and the chain of block `strided` cannot be recovered.
    """
    b = cl.Builder(weights="random")
    y = b.input((1, 6, 6, 2), name="x")
    for block in range(blocks):

        def name(own, block=block):
            scoped = f"net/block_{block}/{own}"
            joined = f"{scoped};net/block_0/bias/ReadVariableOp;net/other/{own}"
            flat = f"t{block}_{own.replace('/', '_')}"
            return {"scoped": scoped, "joined": joined, "flat": flat}[naming]

        stride, padding = (2, 4) if block == strided else (1, 2)
        inner = b.space_to_batch(y, 2, [(padding, padding)] * 2, name=name("dilated/deal"))
        inner = b.conv(inner, filters=2, stride=stride, name=name("dilated/conv"))
        inner = b.batch_to_space(inner, 2, name=name("dilated/gather"))
        inner = b.bias_add(inner, name=name("bias"))
        inner = b.op("Sigmoid" if block == wrong else "Relu", inner, name=name("relu"))
        y = b.op("Tanh", b.op("AddV2", y, inner, name=name("sum")), name=name("tanh"))
    return b.build(y)


def padded_to(size):
    """As DeepLab begins: an image of any size is padded to one, which no formula gives."""
    b = cl.Builder()
    x = b.input((1, None, None, 1))
    missing = b.op("Maximum", b.op("Sub", [0, size, size, 0], b.op("Shape", x)), 0)
    y = b.op("Pad", x, b.op("Pack", [0, 0, 0, 0], missing, axis=1))
    y = b.conv(y, stride=2, padding="SAME")
    paddings, crops = cl.chain_paddings([(size + 1) // 2] * 2, 3, 2)
    return b.build(b.batch_to_space(b.conv(b.space_to_batch(y, 2, paddings)), 2, crops))


def wavenet(length=4000):
    """Three stacks of causal layers with dilations from 1 to 512, which see 3,070 steps."""
    b = cl.Builder(weights="random")
    y = b.input((1, length, 1))
    for rate in [2**power for power in range(10)] * 3:
        inner = b.conv(y, filters=1, kernel=2, dilation=rate, padding=[(rate, 0)])
        y = b.add(y, b.op("Tanh", inner))
    return b.build(y)


def gridded_network():
    """A stride, a pool, a dilation that leaves gaps, and a resize, on a picture of 40×48."""
    b = cl.Builder(weights="random")
    y = b.conv(b.input((1, 40, 48, 3)), filters=4, kernel=2, stride=2, name="stem")
    y = b.op("AvgPool", y, ksize=(1, 2, 2, 1), strides=(1, 2, 2, 1), name="pool")
    y = b.conv(y, filters=30, dilation=3, padding="SAME", name="dilated")
    return b.build(b.op("ResizeBilinear", y, [20, 24], name="resized"))
