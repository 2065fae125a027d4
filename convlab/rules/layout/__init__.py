"""Where cells lie in memory: data formats, transposes and blocks."""
