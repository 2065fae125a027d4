"""A graph on its way to a device: quantization, its error, cost and placement."""

from convlab.device.cost import Cost, Counts, cost, cost_change
from convlab.device.numerics import Layer, Numerics, numeric_verify
from convlab.device.placement import ACCELERATOR, CPU, Placement, place
from convlab.device.quantizing import QUANTIZE_RULES, calibrate, quantize
from convlab.targets import Target

__all__ = [
    "ACCELERATOR",
    "CPU",
    "QUANTIZE_RULES",
    "Cost",
    "Counts",
    "Layer",
    "Numerics",
    "Placement",
    "Target",
    "calibrate",
    "cost",
    "cost_change",
    "numeric_verify",
    "place",
    "quantize",
]
