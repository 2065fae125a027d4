"""Limits that turn absurd input into a quick error instead of a large allocation."""

from dataclasses import dataclass

from convlab.support.errors import LimitError


@dataclass(slots=True)
class Limits:
    """Assign to a field of `convlab.limits` to raise it."""

    file_bytes: int = 2**31
    nodes: int = 200_000
    tensor_bytes: int = 2**31
    run_seconds: int = 300  # for one run in another runtime

    def enforce(self, limit: str, amount: int, subject: str) -> None:
        allowed = getattr(self, limit)
        if amount > allowed:
            raise LimitError(
                f"{subject}: {amount:,} is over the limit of {allowed:,} {limit.replace('_', ' ')}."
                f" To raise it, set convlab.limits.{limit} or pass --max-{limit.replace('_', '-')}."
            )


limits = Limits()
