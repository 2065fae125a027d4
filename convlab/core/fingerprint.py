"""Telling whether two graphs are the same computation, whatever their nodes are called."""

import hashlib

import numpy as np

from convlab.core.graph import Graph


def fingerprint(graph: Graph) -> bytes:
    """A digest of the ops, attributes, constants and wiring that lead to the outputs."""
    digests: dict[str, bytes] = {}
    for node in graph.ancestors(graph.outputs):
        identity = graph.inputs.index(node.output) if node.op == "Placeholder" else None
        digest = hashlib.blake2b(repr((node.op, node.quant, identity)).encode(), digest_size=16)
        for key, value in sorted(node.attrs.items()):
            if isinstance(value, np.ndarray):
                digest.update(value.tobytes())
                value = value.dtype, value.shape
            digest.update(repr((key, value)).encode())
        digest.update(b"".join(digests[name] for name in node.inputs))
        for index, name in enumerate(node.outputs):
            digests[name] = digest.digest() + str(index).encode()
    return b"".join(digests[name] for name in graph.outputs)
