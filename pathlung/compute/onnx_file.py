"""Our ONNX files: a JSON header in the metadata, and a checksum at the end."""

import hashlib
import json
from typing import Any

import onnxruntime

HEADER_KEY, CHECKSUM_KEY = "pathlung", "sha256"
# The checksum is the last entry of the last field, so it ends the file and covers all before it.
CHECKSUM_LENGTH = 64


def sealed(content: bytes) -> bytes:
    """`content` with the checksum that its last bytes should be."""
    body = content[:-CHECKSUM_LENGTH]
    return body + hashlib.sha256(body).hexdigest().encode()


def open_session(content: bytes, threads: int, sizes: dict[str, int] | None = None) -> Any:
    """With more than one thread it does not survive a fork. Known `sizes` let layers be fused."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    for name, size in (sizes or {}).items():
        options.add_free_dimension_override_by_name(name, size)
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no narrower base
        raise ValueError(error) from error


def header_of(content: bytes) -> dict[str, Any]:
    """It is needed before a session is opened, and stands just before the checksum."""
    return json.JSONDecoder().raw_decode(
        content[content.rindex(b'{"format_version"') :].decode("latin-1")
    )[0]


def check_seal(content: bytes) -> None:
    if content != sealed(content):
        raise ValueError("its checksum is wrong or missing")
