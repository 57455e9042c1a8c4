"""Draws a battle into an array, without a screen."""

import numpy as np

from hibcg.envs.palette import ALLIES, ENEMIES, FLOOR, PIXELS, WALL
from hibcg.envs.skirmish.records import NOBODY

SHIELD, SHOT, HEALING = (235, 245, 255), (255, 220, 110), (120, 235, 140)


def draw(units: np.ndarray, n_allies: int, floor: np.ndarray) -> np.ndarray:
    """North is up. A disc's bright core shows health, its white rim shields, and a line its target."""
    scale = PIXELS // max(floor.shape) // 2 * 2  # video codecs want even sides
    image = np.array([WALL, FLOOR], np.uint8)[floor.astype(int)].repeat(scale, 0).repeat(scale, 1)
    living = np.flatnonzero(units["health"] > 0)
    for index in sorted(living, key=lambda index: bool(units[index]["type"]["flies"])):
        unit, palette = units[index], ALLIES if index < n_allies else ENEMIES
        colour = np.array(palette[unit["role"] % len(palette)])
        centre, radius = unit["position"] * scale, unit["radius"] * scale
        rim = 2 * unit["shield"] / (unit["type"]["shield"] or 1)
        _disc(image, centre, radius + rim, SHIELD)
        _disc(image, centre, radius, colour * 0.45)
        _disc(image, centre, radius * np.sqrt(unit["health"] / unit["type"]["health"]), colour)
    for unit in units[living]:
        if unit["engaged"] and unit["target"] != NOBODY:
            line = np.linspace(unit["position"], units[unit["target"]]["position"], PIXELS) * scale
            x, y = line.real.astype(int), line.imag.astype(int)
            colour = np.array(HEALING if unit["type"]["healing"] else SHOT)
            image[x.clip(0, image.shape[0] - 1), y.clip(0, image.shape[1] - 1)] = colour
    return np.rot90(image).copy()


def _disc(image: np.ndarray, centre: complex, radius: float, colour: np.ndarray | tuple[int, ...]) -> None:
    left, bottom = max(int(centre.real - radius), 0), max(int(centre.imag - radius), 0)
    patch = image[left : int(centre.real + radius) + 1, bottom : int(centre.imag + radius) + 1]
    x, y = np.indices(patch.shape[:2]) + 0.5
    patch[abs(left + x + 1j * (bottom + y) - centre) <= radius] = colour
