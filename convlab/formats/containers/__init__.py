"""Kinds of file. Each decodes ops into `ForeignOp` records and encodes those, and no more."""
