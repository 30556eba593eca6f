"""The errors that bad input raises. Each message names the cause and what to do."""

from collections.abc import Iterator
from contextlib import contextmanager


class PathlungError(Exception):
    """A problem with what the caller gave, as opposed to a fault of the program."""


class NoLungsError(PathlungError):
    """The scan was read, but shows no aerated lung."""


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Put `subject`, such as a file, before the message of an error raised inside."""
    try:
        yield
    except PathlungError as error:
        raise type(error)(f"{subject}: {error}") from error
