"""MLIR text in the tf, tfl and StableHLO dialects."""

from convlab.formats.containers.mlir.functions import read, read_all
from convlab.formats.containers.mlir.writer import text_diff, write

__all__ = ["read", "read_all", "text_diff", "write"]
