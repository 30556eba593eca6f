"""Something that the user should know about a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """With a `flag`, the mask may be wrong and deserves a look. Without, it only informs."""

    message: str
    flag: str | None = None

    def __str__(self) -> str:
        return f"{self.flag}: {self.message}" if self.flag else self.message
