"""The forest methods: their descriptors, their trees and their model file."""

from pathlung.forest.trees import Forest

__all__ = ["Forest"]
