"""Our ONNX files: a JSON header in the metadata, and a checksum at the end."""

import hashlib
import json
from typing import Any

HEADER_KEY, CHECKSUM_KEY = "pathlung", "sha256"
# The checksum is the last entry of the last field, so it ends the file and covers all before it.
CHECKSUM_LENGTH = 64


def sealed(content: bytes) -> bytes:
    """`content` with the checksum that its last bytes should be."""
    body = content[:-CHECKSUM_LENGTH]
    return body + hashlib.sha256(body).hexdigest().encode()


def open_session(content: bytes, threads: int) -> Any:
    """A session with more than one thread does not survive a fork."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # Both would hold on to memory that a single run has no second use for.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no narrower base
        raise ValueError(error) from error


def header_of(session: Any) -> dict[str, Any]:
    return json.loads(session.get_modelmeta().custom_metadata_map[HEADER_KEY])


def check_seal(content: bytes) -> None:
    if content != sealed(content):
        raise ValueError("its checksum is wrong or missing")
