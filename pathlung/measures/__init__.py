"""Volumes and densities."""
