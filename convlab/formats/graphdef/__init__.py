"""TensorFlow's frozen graphs, binary and as text, without TensorFlow."""

from convlab.formats.graphdef.reader import read
from convlab.formats.graphdef.writer import write

__all__ = ["read", "write"]
