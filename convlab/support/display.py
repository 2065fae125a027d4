"""The hook by which objects show themselves in a notebook."""

from collections.abc import Callable
from typing import Any, ClassVar


class Displayed:
    # Set by the package's root, since drawing builds on the objects that it draws.
    _to_html: ClassVar[Callable[[Any], str]]

    def _repr_html_(self) -> str:
        return Displayed._to_html(self)
