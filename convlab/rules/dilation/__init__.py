"""Between a dilated convolution and a plain one inside SpaceToBatchND and BatchToSpaceND."""
