"""convlab's workbench for Jupyter."""

from convlab_widgets.opening import builder, diff, explore, follow_cell, stepper
from convlab_widgets.workbench import Workbench

__all__ = ["Workbench", "builder", "diff", "explore", "follow_cell", "stepper"]
