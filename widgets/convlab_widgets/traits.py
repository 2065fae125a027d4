"""A part of a workbench's work as a trait, which can be observed, linked and assigned."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import traitlets

from convlab_widgets.work import Work

T = TypeVar("T")


class OfTheWork(traitlets.TraitType[T, Any], Generic[T]):
    """It stores nothing, so it cannot fall behind the screen. The workbench tells the observers."""

    def __init__(self, read: Callable[[Work], T], help: str) -> None:
        super().__init__(help=help)
        self.read, self.__doc__ = read, help

    def get(self, obj: Any, cls: Any = None) -> T:
        return self.read(obj._session.work.require_valid())

    def set(self, obj: Any, value: Any) -> None:
        if obj._session.work.broken or value is not self.get(obj):
            obj._take_up(Work.of(value))
