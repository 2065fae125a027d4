"""See, learn and debug convolution-graph rewrites."""

from convlab.bounds import limits
from convlab.builder import Builder, chain_paddings
from convlab.errors import ConvlabError, ConvlabWarning
from convlab.execute import run
from convlab.formats import load, save
from convlab.gallery import example, examples
from convlab.graph import Graph
from convlab.node import Node
from convlab.optimizer import apply, explain, list_rules, optimize
from convlab.rewrite import Replacement, Site, Step, Trace, rule
from convlab.tensors import Quantization, TensorType
from convlab.verify import Comparison, compare

__all__ = [
    "Builder",
    "Comparison",
    "ConvlabError",
    "ConvlabWarning",
    "Graph",
    "Node",
    "Quantization",
    "Replacement",
    "Site",
    "Step",
    "TensorType",
    "Trace",
    "apply",
    "chain_paddings",
    "compare",
    "example",
    "examples",
    "explain",
    "limits",
    "list_rules",
    "load",
    "optimize",
    "rule",
    "run",
    "save",
]
