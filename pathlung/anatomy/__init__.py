"""Landmarks of the chest."""
