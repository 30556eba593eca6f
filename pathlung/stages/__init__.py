"""The steps of the method. Each takes arrays and settings and returns arrays."""
