"""Tag values, read from their bytes.

pydicom's own conversion validates: that is slow, refuses a decimal comma, and quotes values, a
patient's among them, in warnings that only a setting for the whole process could silence.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pydicom
from pydicom.datadict import dictionary_VR

from pathlung.errors import PathlungError

_BINARY = ("US", "SS", "UL", "SL", "FD", "FL")


@cache
def _known(name: str) -> tuple[pydicom.tag.BaseTag, bool]:
    return pydicom.tag.Tag(name), dictionary_VR(name)[:2] in _BINARY


@dataclass(frozen=True)
class Tags:
    """Looks in each of `places` in turn. What is absent is empty."""

    places: tuple[pydicom.Dataset, ...]

    @classmethod
    def of(cls, dataset: pydicom.Dataset, frame: int | None = None) -> "Tags":
        """For a frame: its own functional groups, then the shared ones, then the file."""
        if frame is None or "PerFrameFunctionalGroupsSequence" not in dataset:
            return cls((dataset,))
        groups = [
            dataset.PerFrameFunctionalGroupsSequence[frame],
            *dataset.get("SharedFunctionalGroupsSequence", []),
        ]
        items = [
            element.value[0]
            for group in groups
            for element in (group[tag] for tag in group.keys() if not tag.is_private)  # noqa: SIM118
            if element.VR == "SQ" and element.value
        ]
        return cls((*items, dataset))

    def raw(self, name: str) -> bytes:
        tag, binary = _known(name)
        for place in self.places:
            if (element := place.get_item(tag, keep_deferred=True)) is None:
                continue
            value: Any = element.value
            if binary and isinstance(value, bytes):
                # Whether a padding value is signed is of no account to us.
                value = np.frombuffer(value, _dtype(element, name)).tolist()
            if not isinstance(value, bytes):
                parts = value if isinstance(value, list | pydicom.multival.MultiValue) else [value]
                value = "\\".join("" if part is None else str(part) for part in parts).encode()
            if value := value.strip(b" \0"):
                return value
        return b""

    def text(self, name: str) -> str:
        """For codes and UIDs, which are ASCII."""
        return self.raw(name).decode("latin-1")

    def words(self, name: str) -> str:
        """For what people type, in the file's character set."""
        encodings = pydicom.charset.convert_encodings(self.text("SpecificCharacterSet").split("\\"))
        return pydicom.charset.decode_bytes(self.raw(name), encodings, set())

    def numbers(self, name: str, count: int | None = None) -> np.ndarray:
        raw = self.raw(name)
        try:
            values = np.array(raw.replace(b",", b".").split(b"\\") if raw else [], float)
        except ValueError:
            values = np.array([np.nan])
        if not np.isfinite(values).all() or (raw and count not in (None, len(values))):
            raise PathlungError(
                f"its tag {name} is not "
                f"{f'{count} numbers' if count != 1 and count else 'a number'}"
            )
        return values

    def number(self, name: str, default: float = 0) -> float:
        return float(values[0]) if len(values := self.numbers(name)) else default

    def hint(self, name: str) -> float:
        """A number that nothing depends on, so that a bad one can be zero."""
        try:
            return self.number(name)
        except PathlungError:
            return 0

    def items(self, *path: str) -> list["Tags"]:
        """The items of a sequence, or of sequences within sequences."""
        found = [place for place in self.places if path[0] in place][:1]
        for name in path:
            found = [item for place in found for item in place.get(name) or []]
        return [Tags((item, *self.places[-1:])) for item in found]


def _dtype(element: Any, name: str) -> str:
    kind = {"US": "u2", "SS": "i2", "UL": "u4", "SL": "i4", "FD": "f8", "FL": "f4"}
    return ("<" if element.is_little_endian else ">") + kind[dictionary_VR(name)[:2]]
