"""Who talks to whom, and what is said. Imports only torch, NumPy and pydantic."""

from hibcg.comm.base import Comm, Losses, Talk
from hibcg.comm.hibcg import HIBCG
from hibcg.comm.layout import Layout

COMMS = {
    "hibcg": "hibcg.comm.hibcg:HIBCG",
    "none": "hibcg.comm.base:Comm",
}

__all__ = ["COMMS", "HIBCG", "Comm", "Layout", "Losses", "Talk"]
