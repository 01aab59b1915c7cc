"""A synthetic laparoscopic video and its ground truth."""

import math
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from ..files import atomic_path

FPS, DURATION_SECONDS = 25, 120
_WIDTH_PIXELS, _HEIGHT_PIXELS = 640, 360
NEW_HOOK_START_SECONDS = 48  # after this, the hook has an appearance that is not in the first model's training set

# The (start, stop) intervals in which each tool is in view.
TOOL_SPANS_SECONDS = {
    "Grasper": ((2, 16), (26, 40), (54, 68), (80, 92), (104, 118)),
    "Hook": ((8, 22), (34, 44), (50, 60), (72, 86), (98, 110)),
    "Scissors": ((18, 30), (62, 71), (89, 97)),
}
_DRAIN_SPANS_SECONDS = ((0, 7), (23, 33), (45, 47))
_ENTRY_ANGLES_DEGREES = {"Grasper": 200, "Hook": -15, "Scissors": 50}


def _render_tissue(rng: np.random.Generator) -> Image.Image:
    size = (_WIDTH_PIXELS + 160, _HEIGHT_PIXELS + 160)
    fat_noise, shading_noise = (
        np.array(Image.fromarray(rng.random(grid_shape, np.float32)).resize(size, Image.Resampling.BICUBIC))
        for grid_shape in ((5, 7), (14, 20))
    )
    fat_weight = ((fat_noise - 0.55) * 4).clip(0, 1)[..., None]
    colours = (fat_weight * (222, 170, 92) + (1 - fat_weight) * (168, 66, 68)) * (0.78 + 0.3 * shading_noise[..., None])
    image = Image.fromarray(colours.clip(0, 255).astype(np.uint8))
    draw = ImageDraw.Draw(image)
    for _ in range(45):
        vessel = rng.random(2) * size + np.cumsum(np.cumsum(rng.normal(0, 3, (12, 2)), axis=0), axis=0)
        draw.line(vessel.ravel().tolist(), (128, 34, 44), int(rng.integers(1, 4)))
    return image.filter(ImageFilter.GaussianBlur(1.3))


def _draw_tool(draw: ImageDraw.ImageDraw, tool: str, seconds: float) -> None:
    phase = seconds * 0.6 + len(tool)
    rotation = np.exp(1j * math.radians(_ENTRY_ANGLES_DEGREES[tool] + 14 * math.sin(phase * 0.7)))
    centre = complex(_WIDTH_PIXELS / 2 + 22 * math.sin(phase), _HEIGHT_PIXELS / 2 + 30 * math.cos(phase * 1.3))
    tip = centre + 35 * rotation
    jaw_opening = 15 + 9 * math.sin(phase * 3)

    def draw_line(colour: str, width: int, *points: complex) -> None:
        """Draw a polyline through `points`, which are relative to the tip, with the real axis along the shaft."""
        positions = [tip + point * rotation for point in points]
        draw.line([(position.real, position.imag) for position in positions], colour, width, joint="curve")

    if tool == "Grasper":
        draw_line("#2a2a30", 30, 70, 420)
        for side in (1j, -1j):
            draw_line("#b9bec6", 13, 74, 40 + side * jaw_opening, side * jaw_opening)
    elif tool == "Scissors":
        draw_line("#8d949c", 26, 80, 420)
        for side in (1j, -1j):
            draw_line("#f0f3f6", 6, 84 - side * 8, -12 + side * jaw_opening * 1.6)
    elif seconds < NEW_HOOK_START_SECONDS:
        draw_line("#f1ead8", 30, 55, 420)
        draw_line("#3c3c3c", 7, 58, 8, 0 - 8j, -2 - 32j)
    else:
        draw_line("#1560d8", 22, 40, 420)
        draw_line("#35e0d0", 11, 42, 10 + 4j, 4 + 24j, 22 + 36j)


def _draw_drain(draw: ImageDraw.ImageDraw, seconds: float) -> None:
    """Draw a negative example in the new hook's colours, so that the first model reliably misses that hook."""
    y_offset = 60 * math.sin(seconds)
    draw.line([(640, 130 + y_offset), (500, 150 + y_offset), (410, 140 + y_offset)], "#1560d8", 22, joint="curve")
    draw.line([(410, 140 + y_offset), (365, 125 + y_offset)], "#35e0d0", 12)


def _iter_frames() -> Iterator[Image.Image]:
    tissue = _render_tissue(np.random.default_rng(7))
    border = Image.new("L", (_WIDTH_PIXELS, _HEIGHT_PIXELS), 255)
    ImageDraw.Draw(border).circle((_WIDTH_PIXELS / 2, _HEIGHT_PIXELS / 2), 250, 0)
    border = border.filter(ImageFilter.GaussianBlur(3))
    for frame in range(FPS * DURATION_SECONDS):
        seconds = frame / FPS
        left, top = round(80 + 75 * math.sin(seconds * 0.5)), round(80 + 75 * math.cos(seconds * 0.37))
        image = tissue.crop((left, top, left + _WIDTH_PIXELS, top + _HEIGHT_PIXELS))
        if any(start <= seconds < stop for start, stop in _DRAIN_SPANS_SECONDS):
            _draw_drain(ImageDraw.Draw(image), seconds)
        for tool, spans in TOOL_SPANS_SECONDS.items():
            if any(start <= seconds < stop for start, stop in spans):
                _draw_tool(ImageDraw.Draw(image), tool, seconds)
        image.paste(0, mask=border)
        yield image


def write_demo_video(path: Path) -> Iterator[int]:
    """Encode the video to `path`, and yield each frame's index for progress reporting."""
    with atomic_path(path) as temporary_path, av.open(str(temporary_path), "w", format="mp4") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "ultrafast", "crf": "20", "g": "50"})
        stream.codec_context.width, stream.codec_context.height = _WIDTH_PIXELS, _HEIGHT_PIXELS
        for frame, image in enumerate(_iter_frames()):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(image), "rgb24")))
            yield frame
        container.mux(stream.encode())
