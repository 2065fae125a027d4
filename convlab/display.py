"""The hook by which core objects show themselves in a notebook."""

from importlib import import_module


class Displayed:
    def _repr_html_(self) -> str:
        # Looked up at display time, so that the core never imports the drawing libraries.
        html: str = import_module("convlab.draw.static").to_html(self)
        return html
