"""Who talks to whom, and what is said. Imports only torch, NumPy and pydantic."""

from hibcg.comm.base import Comm, Losses, Sizes, Talk, Update
from hibcg.comm.hibcg import HIBCG
from hibcg.comm.layout import Layout
from hibcg.comm.messenger import Messenger

COMMS = {
    "hibcg": "hibcg.comm.hibcg:HIBCG",
    "magi": "hibcg.comm.magi:MAGI",
    "commformer": "hibcg.comm.commformer:CommFormer",
    "expocomm": "hibcg.comm.expocomm:ExpoComm",
    "none": "hibcg.comm.base:Comm",
}

__all__ = ["COMMS", "HIBCG", "Comm", "Layout", "Losses", "Messenger", "Sizes", "Talk", "Update"]
