"""Compiled kernels, networks, and the threads that run them."""
