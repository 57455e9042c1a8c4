"""Environments, all behind one batched protocol. NumPy only: nothing here imports torch."""

from hibcg.envs.base import EnvError, Spec, Step, VectorEnv

ENVS = {
    "magent": "hibcg.envs.magent:Battle",
    "planted": "hibcg.envs.planted:Planted",
}

__all__ = ["ENVS", "EnvError", "Spec", "Step", "VectorEnv"]
