"""Scoring masks against observers."""
