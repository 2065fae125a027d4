"""The graph: sizes, tensors and nodes, what an op is, and how a graph is built and run."""
