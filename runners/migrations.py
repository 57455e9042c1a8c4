"""Brings what earlier releases stored up to today's layout."""

from typing import Any


def migrate_config(stored: dict[str, Any]) -> dict[str, Any]:
    """Runs of format 1 predate these keys, and get the values that keep them as they were."""
    if "group_source" in stored:
        return stored
    added = {"edge_delay": 0, "price_delay": 0, "addresses": False} if stored.get("comm") == "hibcg" else {}
    return stored | {
        "group_source": "network",
        "precision": "fp32",
        "comm_args": added | stored.get("comm_args", {}),
    }


def migrate_checkpoint(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """In format 1 the Q head belonged to the agent."""
    if checkpoint["format_version"] > 1:
        return checkpoint
    weights = {key.replace(".agent.head.", ".head."): value for key, value in checkpoint["learner"].items()}
    return checkpoint | {"learner": weights}
