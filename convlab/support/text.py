"""Tables and counts as plain text."""

from collections.abc import Sequence


def table(rows: Sequence[Sequence[str]], names: int) -> str:
    """Aligned columns: the first `names` to the left, and the numbers after them to the right."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if column < names else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths))
        ).rstrip()
        for row in rows
    )


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
