"""Environments, all behind one batched protocol. NumPy only: nothing here imports torch."""

from hibcg.envs.base import EnvError, Spec, Step, VectorEnv

ENVS = {
    "magent": "hibcg.envs.magent:Battle",
    "planted": "hibcg.envs.planted:Planted",
    "skirmish": "hibcg.envs.skirmish:Skirmish",
    "sc2": "hibcg.envs.sc2:SMAC",
    "sc2v2": "hibcg.envs.sc2v2:SMACv2",
    "smaclite": "hibcg.envs.smaclite:SMAClite",
    "pettingzoo": "hibcg.envs.pettingzoo:PettingZoo",
    "gymma": "hibcg.envs.gymma:Gymma",
}

__all__ = ["ENVS", "EnvError", "Spec", "Step", "VectorEnv"]
