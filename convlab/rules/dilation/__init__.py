"""Between a dilated convolution and a plain one inside SpaceToBatchND and BatchToSpaceND."""

from convlab.support.discovery import import_all

import_all(__name__)
