"""Reads run folders. Imports nothing else of this package, and no torch."""
