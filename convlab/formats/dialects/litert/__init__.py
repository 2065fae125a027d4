"""LiteRT's operators, as a .tflite file and MLIR's tfl dialect hold them."""
