"""From a graph back to layers, so that an example can be edited."""

from dataclasses import replace
from itertools import pairwise

from convlab.core.builder import mode_padding
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import has_channels_first, op_of, role
from convlab.core.tensors import Array, format_shape
from convlab_widgets.chain_editor.chain import Chain
from convlab_widgets.chain_editor.layers import KINDS, MODES, Layer, input_layer

_PLAIN = {"BiasAdd": "bias_add", "Mul": "mul", "AddV2": "add"}
_BLOCKS = {"SpaceToBatchND": "space_to_batch", "BatchToSpaceND": "batch_to_space"}


def _conv(graph: Graph, node: Node) -> Layer | None:
    conv = graph.conv(node)
    g = conv.geometry
    causal = tuple(mode_padding("causal", k, d) for k, d in zip(g.kernel, g.dilations))
    padding = "causal" if g.padding == causal else g.padding
    if padding not in MODES or conv.bias or conv.activation:
        return None
    filters = (graph.type(conv.filter).static_shape or (1, 1))[-2 if conv.transposed else -1]
    kind = "transposed" if conv.transposed else "depthwise" if conv.depthwise else "conv"
    layer = Layer(kind, {"filters": filters})
    return layer.but(kernel=g.kernel, stride=g.strides, dilation=g.dilations, padding=padding)


def _layer(graph: Graph, node: Node) -> Layer | None:
    values = [
        graph.known(name) for at, name in enumerate(node.inputs) if at != op_of(node).first_data
    ]
    constants = [value for value in values if value is not None and value.dtype != object]
    shape = graph.type(node.output).shape or ()
    if node.opaque or len(constants) < len(values) or not 3 <= len(shape) <= 5:
        return None
    weights = _weights(graph, node)
    if weights is not None and weights.dtype != "float32":
        return None
    if has_channels_first(node):
        return None
    if node.op == "Placeholder" and all(isinstance(size, int) for size in shape[1:]):
        return input_layer(shape)
    if node.op in _BLOCKS:
        front, back = map(tuple, constants[1].T.tolist())
        settings = {"block": tuple(constants[0].tolist()), "front": front, "back": back}
        return Layer(_BLOCKS[node.op], settings, unlocked=True)
    if node.op == "Pad":
        return Layer("pad", dict(zip(("front", "back"), map(tuple, constants[0][1:-1].T.tolist()))))
    if node.op == "ExpandDims":
        return Layer("expand_dims", {"axis": constants[0].item() % len(shape)})
    if node.op == "Squeeze" and len(node.attrs["squeeze_dims"]) == 1:
        return Layer("squeeze", {"axis": node.attrs["squeeze_dims"][0] % (len(shape) + 1)})
    if node.op in KINDS["activation"].field("function").choices:
        return Layer("activation", {"function": node.op})
    if role(node) == "conv":
        return _conv(graph, node)
    return Layer(_PLAIN[node.op]) if node.op in _PLAIN else None


def _weights(graph: Graph, node: Node) -> Array | None:
    return graph.known(node.inputs[1]) if role(node) == "conv" or node.op in _PLAIN else None


def _outline(graph: Graph | None) -> list[tuple[str, str, str]]:
    if graph is None:
        return []
    types = [(node.op, graph.type(node.output)) for node in graph.nodes if node.op != "Const"]
    return [(op, held.dtype, format_shape(held.shape)) for op, held in types]


def _locked(chain: Chain, index: int) -> Chain:
    """The chain with this layer following a mode, if one gives just the amounts that it has."""
    layer = chain.layers[index]
    for mode in MODES if layer.kind == "space_to_batch" else MODES[:1]:
        layers = list(chain.layers)
        layers[index] = layer.but(mode=mode).locked()
        candidate = replace(chain, layers=tuple(layers))
        derived = candidate.built.stages[index].layer
        if (derived["block"], derived.pairs) == (layer["block"], layer.pairs):
            return candidate
    return chain


def read_chain(graph: Graph) -> Chain | None:
    """The chain with this graph's ops and sizes, or None if the graph is no single chain."""
    nodes = [node for node in graph.nodes if node.op != "Const"]
    if len(graph.inputs) != 1 or graph.outputs != (nodes[-1].output,):
        return None
    if any(
        node.inputs[op_of(node).data][:1] != previous.outputs for previous, node in pairwise(nodes)
    ):
        return None
    found = ((_layer(graph, node), _weights(graph, node)) for node in nodes)
    layers = tuple(replace(layer, weights=weights) for layer, weights in found if layer)
    if len(layers) < len(nodes) or _outline(Chain(layers).built.graph) != _outline(graph):
        return None
    chain = Chain(layers)
    for index, layer in enumerate(layers):
        chain = _locked(chain, index) if layer.unlocked else chain
    return chain
