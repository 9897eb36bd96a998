"""Which runs the user asks for. This needs no pandas, so that a wrong argument is refused at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from loghandlers.operations.conditions import Condition


@dataclass(frozen=True)
class Choice:
    where: Sequence[str] = ()
    top: int | None = None
    mean_over: Sequence[str] = ()
    min: str | None = None
    max: str | None = None

    def __post_init__(self) -> None:
        if self.min is not None and self.max is not None:
            raise ValueError("give `min` or `max`, and not both")
        if self.top is not None and (not hasattr(self.top, "__index__") or self.top < 1):
            raise ValueError(f"top must be a number of runs, such as 5; not {self.top!r}")
        for text in self.where:
            Condition(text)
