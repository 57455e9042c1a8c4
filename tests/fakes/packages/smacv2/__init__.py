"""A stand-in for the `smacv2` package."""
