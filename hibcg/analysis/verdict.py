"""Says in plain words what a test's metrics show about the graph."""

from collections.abc import Mapping

EMPTY_DEGREE = 0.05  # edges an agent
FULL_DENSITY = 0.95
COLLAPSED_RATE = 0.1  # nats a message
COLLAPSED_VARIANCE = 1e-4
NEGLIGIBLE = 0.01  # of the return
JUDGED = (
    *("graph_density", "graph_degree", "edge_precision", "edge_recall", "message_rate", "message_variance"),
    *("test_return_mean", "test_return_muted_mean", "test_muting_stderr"),
)


def verdict(metrics: Mapping[str, float]) -> list[str]:
    """A sentence each on the graph, the messages and muting; none for a method that has no graph."""
    if "graph_density" not in metrics:
        return []
    return [finding for judge in (_graph, _truth, _messages, _muting) if (finding := judge(metrics))]


def _graph(metrics: Mapping[str, float]) -> str:
    density = metrics["graph_density"]
    if metrics.get("graph_degree", density) < EMPTY_DEGREE:
        return f"The graph is empty: {density:.1%} of pairs have an edge, so agents hear next to nothing."
    if density > FULL_DENSITY:
        return f"The graph is full: {density:.1%} of pairs have an edge, so nobody chooses whom to hear."
    return f"The graph has an edge between {density:.1%} of pairs."


def _truth(metrics: Mapping[str, float]) -> str | None:
    if not metrics.keys() >= {"edge_precision", "edge_recall"}:
        return None
    precision, recall = metrics["edge_precision"], metrics["edge_recall"]
    return f"{precision:.0%} of its edges are in the right graph, and it has {recall:.0%} of that graph's."


def _messages(metrics: Mapping[str, float]) -> str | None:
    if metrics.get("message_rate", COLLAPSED_RATE) < COLLAPSED_RATE:
        return f"The messages have collapsed: each carries {metrics['message_rate']:.2g} nats."
    if metrics.get("message_variance", COLLAPSED_VARIANCE) < COLLAPSED_VARIANCE:
        return "The messages have collapsed: every agent gets nearly the same one."
    return None


def _muting(metrics: Mapping[str, float]) -> str | None:
    if not metrics.keys() >= {"test_return_mean", "test_return_muted_mean"}:
        return None
    heard, muted = metrics["test_return_mean"], metrics["test_return_muted_mean"]
    change = f"the test return goes from {heard:.3g} to {muted:.3g}"
    if abs(heard - muted) <= max(2 * metrics.get("test_muting_stderr", 0), NEGLIGIBLE * abs(heard)):
        return f"Muting changes nothing that this test can tell from chance: {change}."
    return f"Muting {'hurts, so agents rely on the graph' if heard > muted else 'helps'}: {change}."
