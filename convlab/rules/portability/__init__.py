"""Spellings of a convolution for runtimes that lack its dilation, its groups or its transpose."""
