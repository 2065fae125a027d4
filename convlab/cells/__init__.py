"""Which cells an output reads: following one cell, its equations, and proofs."""

from convlab.cells.cellmap import TensorMap, cell_map
from convlab.cells.equations import Cell, Equation, Term
from convlab.cells.taps import Stage, Taps, taps

__all__ = ["Cell", "Equation", "Stage", "Taps", "TensorMap", "Term", "cell_map", "taps"]
