"""Kernels for quantized tensors. Each gives the same bits as LiteRT's reference kernel."""

from convlab.support.discovery import import_all

import_all(__name__)
