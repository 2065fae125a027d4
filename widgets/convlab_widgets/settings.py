"""What the user has chosen to look at. Each view declares its own settings, with their types."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Lasts(IntEnum):
    """A setting returns to its default when the user leaves this, or anything that lasts longer."""

    TAB = 1
    STEP = 2
    MODEL = 3
    ALWAYS = 4


@dataclass(frozen=True, eq=False)
class Setting(Generic[T]):
    """A typed key of the session: `session[SEED]` reads it, and `session[SEED] = 1` sets it.

    `parse` turns what the browser sends, which is JSON or a field's text, into a value.
    """

    name: str
    default: T
    lasts: Lasts = Lasts.MODEL
    parse: Callable[[Any], T] = lambda sent: sent
    switches_tab: bool = False

    def __post_init__(self) -> None:
        SETTINGS[self.name] = self

    def set_to(self, value: T) -> str:
        """The action of a button that sets this value."""
        return json.dumps(["remember", self.name, value])

    @property
    def set_by_field(self) -> str:
        """The action of a field or a menu, which adds its own value."""
        return json.dumps(["remember", self.name])


SETTINGS: dict[str, Setting[Any]] = {}
