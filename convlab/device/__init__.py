"""A graph on its way to a device: quantization, its error, cost and placement."""

from convlab.device.cost import Cost, Counts, cost, cost_change
from convlab.device.placement import ACCELERATOR, CPU, Placement, Target, place

__all__ = [
    "ACCELERATOR",
    "CPU",
    "Cost",
    "Counts",
    "Placement",
    "Target",
    "cost",
    "cost_change",
    "place",
]
