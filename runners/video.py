"""Films a test episode, without a screen: the scene, the agents with their edges, and the adjacency."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from hibcg.analysis.figures import draw_field, draw_matrix
from hibcg.analysis.folders import RunError
from hibcg.analysis.graphs import Graphs
from hibcg.analysis.output import file_format, output
from hibcg.envs import Step, VectorEnv

FRAMES_PER_SECOND, SHORTEST_SECONDS = 8, 4
MAX_FRAMES = 500  # a GIF is built in memory
DPI = 96
PANEL, MARGIN, HEADING = 320, 32, 64  # pixels; their sums are multiples of 16, as video codecs want


class Camera:
    """Watches the first episode of a test, and keeps the environment's picture of each step."""

    def __init__(self, env: VectorEnv) -> None:
        self.env, self.rolling = env, True
        self.scenes: list[np.ndarray | None] = []

    def __call__(self, t: int, step: Step, running: np.ndarray, *_: object) -> None:
        self.rolling &= bool(running[0]) and t == len(self.scenes) < MAX_FRAMES
        if self.rolling:
            self.scenes.append(self.env.render())


@contextmanager
def video_file(path: Path) -> Iterator[tuple[BinaryIO, str]]:
    """The open file and its format. Whatever can be refused is, before anything is played."""
    kind = file_format(path, ("gif", "mp4"))
    if kind == "mp4" and not find_spec("imageio_ffmpeg"):
        raise RunError(
            "an MP4 needs ffmpeg. Run: pip install imageio-ffmpeg, or give a name that ends in .gif"
        )
    with output(path) as file:
        yield file, kind


def write_video(file: BinaryIO, kind: str, camera: Camera, dump: dict[str, np.ndarray], title: str) -> None:
    episode = Graphs.of(dump).episode(0)
    scenes = camera.scenes[: episode.filled.shape[1]]
    rate = min(FRAMES_PER_SECOND, max(len(scenes) // SHORTEST_SECONDS, 1))
    frames = _frames(episode, scenes, title)
    if kind == "gif":
        cels = (frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in frames)
        next(cels).save(file, "GIF", save_all=True, append_images=cels, duration=1000 // rate, loop=0)
        return

    import imageio_ffmpeg

    first = next(frames)
    with tempfile.TemporaryDirectory() as folder:  # ffmpeg must seek, and reads meanings into odd names
        path = Path(folder, "video.mp4")
        with closing(imageio_ffmpeg.write_frames(str(path), first.size, fps=rate, quality=7)) as encoder:
            encoder.send(None)
            for frame in chain([first], frames):
                encoder.send(frame.tobytes())
        file.write(path.read_bytes())


def _frames(episode: Graphs, scenes: list[np.ndarray | None], title: str) -> Iterator[Image.Image]:
    panels = (scenes[0] is not None) + 1 + episode.layers
    width, height = panels * (PANEL + MARGIN) + MARGIN, HEADING + PANEL + MARGIN
    canvas = FigureCanvasAgg(figure := Figure(figsize=(width / DPI, height / DPI), dpi=DPI))
    corners = [MARGIN + index * (PANEL + MARGIN) for index in range(panels)]
    drawn = corners[scenes[0] is not None :]
    field, *matrices = (
        figure.add_axes((x / width, MARGIN / height, PANEL / width, PANEL / height)) for x in drawn
    )
    figure.suptitle(title, x=MARGIN / width, ha="left", fontsize=10, parse_math=False)
    for t, scene in enumerate(scenes):
        for axes in figure.axes:
            for artist in [*axes.images, *axes.lines, *axes.collections]:  # far quicker than axes.clear()
                artist.remove()
        draw_field(field, episode, t)
        for layer, axes in enumerate(matrices):
            draw_matrix(axes, episode, t, layer)
        for axes in figure.axes:
            axes.set(xticks=[], yticks=[])  # they would take most of the time
        canvas.draw()
        frame = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        if scene is not None:
            frame.paste(ImageOps.contain(Image.fromarray(scene), (PANEL, PANEL)), (MARGIN, HEADING))
        yield frame
