"""A map of a whole model: its nodes in nested groups, as a strip and as an outline, with marks."""
