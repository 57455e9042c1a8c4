"""Brings what earlier releases stored up to today's layout."""

from typing import Any

# Each section, an option that marks the component, and its later options as they were before they existed.
ADDED_OPTIONS = [
    ("comm_args", "group_window", {"group_centred": False}),
    ("mixer_args", "hypernet_embed", {"average": False, "additive": False}),
]


def migrate_config(stored: dict[str, Any]) -> dict[str, Any]:
    """Gives keys that a run predates the values that keep it as it was. EPyMARL's configs pass unchanged."""
    if "comm" in stored and not stored.keys() & {"group_source", "precision"}:
        stored = _from_format_1(stored)
    for section, mark, added in ADDED_OPTIONS:
        if isinstance(options := stored.get(section), dict) and mark in options:
            stored = stored | {section: added | options}
    return stored


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    stored = stored | {"group_source": "network", "precision": "fp32"}
    if stored["comm"] == "hibcg" and isinstance(options := stored.get("comm_args"), dict):
        stored["comm_args"] = {"edge_delay": 0, "price_delay": 0, "addresses": False} | options
    return stored


def migrate_checkpoint(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """In format 1 the Q head belonged to the agent."""
    if checkpoint["format_version"] > 1:
        return checkpoint
    weights = {key.replace(".agent.head.", ".head."): value for key, value in checkpoint["learner"].items()}
    return checkpoint | {"learner": weights}
