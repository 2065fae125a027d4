"""Errors in quantization steps, summed over a data set."""

from dataclasses import dataclass

import numpy as np

from convlab.check.diagnosis.grids import Grid
from convlab.core.tensors import Array


@dataclass(frozen=True)
class Moments:
    """Of some errors: their number, their sum, the sum of their squares, and the largest."""

    cells: int
    total: float
    squares: float
    largest: float

    @staticmethod
    @np.errstate(all="ignore")
    def of(errors: Array) -> "Moments":
        flat = np.where(np.isnan(errors), np.inf, errors).astype("float64").ravel()
        return Moments(flat.size, float(flat.sum()), float(flat @ flat), float(np.abs(flat).max()))

    def __add__(self, other: "Moments") -> "Moments":
        sums = self.cells + other.cells, self.total + other.total, self.squares + other.squares
        return Moments(*sums, max(self.largest, other.largest))

    @property
    def mean(self) -> float:
        return self.total / self.cells

    @property
    def deviation(self) -> float:
        return float(np.sqrt(np.maximum(self.squares / self.cells - self.mean * self.mean, 0)))


@dataclass(frozen=True)
class Steps:
    """How a layer's results fare on their grid. `low` and `high` are their ends, in steps."""

    alone: Moments
    accumulated: Moments
    saturated: int  # the results whose float value lies beyond the grid
    low: float
    high: float

    @staticmethod
    def of(grid: Grid, actual: Array, alone: Array, reference: Array) -> "Steps":
        errors = [Moments.of((actual - wanted) / grid.step) for wanted in (alone, reference)]
        saturated = int((np.abs(alone - grid.clipped(alone)) > grid.step).sum())
        levels = actual / grid.step
        return Steps(errors[0], errors[1], saturated, float(levels.min()), float(levels.max()))

    def __add__(self, other: "Steps") -> "Steps":
        return Steps(
            self.alone + other.alone,
            self.accumulated + other.accumulated,
            self.saturated + other.saturated,
            min(self.low, other.low),
            max(self.high, other.high),
        )
