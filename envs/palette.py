"""The size and colours of the built-in battles' pictures."""

PIXELS = 512  # across the map's longer side, at most
WALL, FLOOR = (24, 26, 32), (58, 63, 72)
ALLIES = [(70, 150, 255), (70, 215, 215), (160, 140, 255)]  # by role
ENEMIES = [(240, 80, 70), (250, 150, 60), (240, 100, 180)]
