"""MLIR text in the tf, tfl and StableHLO dialects."""

from convlab.formats.mlir.functions import read, read_all

__all__ = ["read", "read_all"]
