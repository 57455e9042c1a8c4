"""A stand-in for the `smac` package."""
