"""Tables, counts and numbers as plain text."""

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


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def number(value: float, digits: int = 4) -> str:
    """A short number with a true minus sign; whole numbers are written out."""
    whole = isinstance(value, int) or (abs(value) < 1e5 and value == int(value))
    return (str(int(value)) if whole else f"{value:.{digits}g}").replace("-", "−")


def factor(value: float) -> str:
    """A number as it stands in a product or a sum."""
    return f"({number(value)})" if value < 0 else number(value)
