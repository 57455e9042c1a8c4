"""Reads run folders. Imports nothing else of this package, and torch only to export a graph to PyG."""
