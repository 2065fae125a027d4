"""TensorFlow's frozen graphs, binary and as text, without TensorFlow."""

from convlab.formats.containers.graphdef.reader import read
from convlab.formats.containers.graphdef.writer import write

__all__ = ["read", "write"]
