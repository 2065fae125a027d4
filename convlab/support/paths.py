"""The one place where a path that a user gave becomes the path of a file."""

import os
from pathlib import Path
from typing import TypeAlias

from convlab.support.errors import FormatError

StrPath: TypeAlias = str | os.PathLike[str]


def user_path(path: StrPath) -> Path:
    """An absolute path with `~` expanded. Links stay, since a link's own suffix says the format."""
    if "\0" in os.fspath(path):
        raise FormatError("a path cannot hold a null character")
    # Path.expanduser raises for a name such as "~draft.pb", which a shell leaves as it is.
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def same_file(a: StrPath, b: StrPath) -> bool:
    """Whether both paths lead to one existing file, by any link or spelling."""
    try:
        return user_path(a).samefile(user_path(b))
    except OSError:
        return False
