"""Lobes: borders guessed from the lung's shape, and moved onto the fissures that the scan shows."""
