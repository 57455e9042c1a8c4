"""The typed schema, the YAML presets, and the loader that layers them."""


class ConfigError(Exception):
    """The user's settings can't be used. The message names the cause and the fix."""
