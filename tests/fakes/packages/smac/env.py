from fakes.battle import Battle as StarCraft2Env

__all__ = ["StarCraft2Env"]
