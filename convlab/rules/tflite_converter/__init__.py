"""The TFLite converter's dilation recovery, faults included.

recover.py has it as rules. With them, report.py predicts what the converter does to a model.
"""
