"""Tell a format by its first bytes, without the import of its library."""


def is_dicom_start(start: bytes) -> bool:
    """By a file's first 132 bytes. Old files have no preamble, and begin with group 2 or 8."""
    bare = start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00"
    return start[128:] == b"DICM" or bare
