"""ONNX's standard ops, from opset 7 on. Nothing here needs the package `onnx`."""
