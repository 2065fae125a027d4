"""Readers and writers. Each format and its libraries are imported only when used."""

from convlab.formats.files import load, save

__all__ = ["load", "save"]
