"""TFLite flatbuffers, read into convlab's ops and written from them."""

from convlab.formats.tflite.reader import read
from convlab.formats.tflite.writer import write

__all__ = ["read", "write"]
