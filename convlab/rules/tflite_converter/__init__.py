"""The TFLite converter's dilation recovery, faults included, and what it does to a model."""
