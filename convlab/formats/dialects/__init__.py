"""What other frameworks' ops mean, whatever file holds them.

Each dialect has a `table` of its ops, a `reader` from a `ForeignOp` to convlab's nodes, and a
`lowering` that goes the other way.
"""
