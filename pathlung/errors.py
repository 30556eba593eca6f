"""The errors that bad input raises. Each message names the cause and what to do."""

from collections.abc import Iterator
from contextlib import contextmanager


class PathlungError(Exception):
    """A problem with what the caller gave, as opposed to a fault of the program."""


class NoLungsError(PathlungError):
    """The scan was read, but shows no aerated lung."""


class BadReferenceError(PathlungError):
    """An observer's mask cannot be used, which is no fault of the method that it would score."""


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Put `subject`, such as a file, before the message of an error raised inside."""
    try:
        yield
    except PathlungError as error:
        raise type(error)(f"{subject}: {error}") from error


def check_format(kind: str, version: object, newest: int) -> None:
    """Every release reads the formats of those before it."""
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"its format version is {version!r}")
    if version > newest:
        raise PathlungError(
            f"a newer pathlung wrote this {kind}, in format {version}, and this one reads up to "
            f"{newest}; upgrade pathlung"
        )
