"""A convolution takes in the ops around it: pads, crops, biases, factors and activations."""

from convlab.support.discovery import import_all

import_all(__name__)
