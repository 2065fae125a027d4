"""Random calls of every float op, each with the result that a plain loop gives."""

from tests.op_cases import arithmetic, moves, sliding, summaries
from tests.op_cases.draw import CASES, Case, draw_cases

__all__ = ["CASES", "Case", "arithmetic", "draw_cases", "moves", "sliding", "summaries"]
