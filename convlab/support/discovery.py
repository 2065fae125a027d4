"""Ops, rules and examples register themselves, so adding one means adding a file."""

import pkgutil
from importlib import import_module


def import_all(package: str) -> None:
    for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        import_module(module.name)
