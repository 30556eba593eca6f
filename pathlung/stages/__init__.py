"""The steps of the keypoint paper, one a file. Each takes and returns arrays."""
