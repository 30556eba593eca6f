"""Filters, morphology and grids. Nothing here knows about lungs."""
