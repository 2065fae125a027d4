"""A residual network with dilated chains, named by scope, flatly, or as the converter would."""

import convlab as cl

BLOCKS = 24


def residual_network(naming="scoped", blocks=BLOCKS, wrong=None, strided=None):
    """Each block has 7 nodes, of which 3 are a chain.

    Block number `wrong` lacks its ReLU, and the chain of block `strided` cannot be recovered.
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
        inner = b.op("Identity" if block == wrong else "Relu", inner, name=name("relu"))
        y = b.op("Tanh", b.op("AddV2", y, inner, name=name("sum")), name=name("tanh"))
    return b.build(y)
