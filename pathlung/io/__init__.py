"""Files in and out, and the way back to the source grid."""
