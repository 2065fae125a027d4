"""convlab's workbench for Jupyter."""

from convlab_widgets import sweep_map  # noqa: F401 (it makes sweeps clickable)
from convlab_widgets.opening import builder, diff, explore, follow_cell, stepper
from convlab_widgets.workbench import Workbench

__all__ = ["Workbench", "builder", "diff", "explore", "follow_cell", "stepper"]
