"""TensorFlow's ops, as a GraphDef and MLIR's tf dialect hold them."""
