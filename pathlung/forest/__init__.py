"""The forest methods: their descriptors, their trees and their model file."""
