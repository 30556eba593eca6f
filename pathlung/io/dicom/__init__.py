"""DICOM: finding slices, sorting them into series, decoding them, and structures."""
