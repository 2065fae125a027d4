"""ONNX files, read and written with the package `onnx`."""

from convlab.formats.containers.onnx.reader import read
from convlab.formats.containers.onnx.writer import write

__all__ = ["read", "write"]
