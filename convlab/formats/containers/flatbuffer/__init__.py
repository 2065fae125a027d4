"""TFLite flatbuffers, read into convlab's ops and written from them."""

from convlab.formats.containers.flatbuffer.reader import read
from convlab.formats.containers.flatbuffer.writer import write

__all__ = ["read", "write"]
