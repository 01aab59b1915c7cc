"""Random augmentation of a training image, with its labels and boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from dataset import TOOLS, LabelledImage
from PIL import Image, ImageEnhance, ImageFilter

from napari_zibnet.tracks.spans import ABSENT, PRESENT, UNREVIEWED

PATCH_PIXELS = 32
BOX_MARGIN = np.array([-0.09, -0.12, 0.09, 0.12])
MAX_PASTE_AREA = 0.35  # as a fraction of the image


def _compute_area(box: np.ndarray) -> float:
    return float(np.prod((box[2:] - box[:2]).clip(0)))


def _compute_overlap_fraction(box: np.ndarray, window: np.ndarray) -> float:
    overlap = np.r_[np.maximum(box[:2], window[:2]), np.minimum(box[2:], window[2:])]
    return _compute_area(overlap) / max(_compute_area(box), 1e-6)


def paste_tool(example: LabelledImage, donors: Sequence[LabelledImage], rng: np.random.Generator) -> LabelledImage:
    """Paste a tool tip from one of `donors`, so that the model learns a tool's appearance and not its context."""
    donor = donors[rng.integers(len(donors))]
    window = (donor.boxes[-1][1] + 1.5 * BOX_MARGIN).clip(0, 1)
    if rng.random() < 0.3:  # paste the opposite region, so that a seam does not imply a tool
        window = np.r_[1 - window[2:], 1 - window[:2]]
    if _compute_area(window) > MAX_PASTE_AREA or example.out_of_body != ABSENT:
        return example
    visible_boxes = [(tool, box) for tool, box in example.boxes if _compute_overlap_fraction(box, window) < 0.2]
    donor_boxes = [(tool, box) for tool, box in donor.boxes if _compute_overlap_fraction(box, window) > 0.7]
    tools = np.where(example.tools == PRESENT, UNREVIEWED, example.tools)
    tools[[tool for tool, box in donor.boxes if _compute_overlap_fraction(box, window) > 0.05]] = UNREVIEWED
    tools[[tool for tool, _ in (*visible_boxes, *donor_boxes)]] = PRESENT

    height, width = example.pixels.shape[:2]
    mask = Image.new("L", (width, height))
    mask.paste(255, tuple((window * [width, height, width, height]).astype(int).tolist()))
    feathered = mask.filter(ImageFilter.BoxBlur(8))
    mixed = Image.composite(Image.fromarray(donor.pixels), Image.fromarray(example.pixels), feathered)
    return replace(
        example, pixels=np.array(mixed), tools=tools, boxes=(*visible_boxes, *donor_boxes) if example.boxes else ()
    )


def _randomize_sharpness(image: Image.Image, is_sharp: bool, rng: np.random.Generator) -> Image.Image:
    """Blur or sharpen: only low-resolution operations have frames without tools, and the model must not use that."""
    if rng.random() < (0.6 if is_sharp else 0.15):
        reduced_size = (round(image.width * rng.uniform(0.5, 0.9)), round(image.height * rng.uniform(0.75, 1)))
        return image.resize(reduced_size, Image.Resampling.BILINEAR).resize(image.size, Image.Resampling.BICUBIC)
    return ImageEnhance.Sharpness(image).enhance(rng.uniform(1, 1.5 if is_sharp else 2.5))


def _jitter_colours(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    values = (pixels.astype(np.float32) / 255) ** np.float32(rng.uniform(0.8, 1.25))
    grey = values.mean(axis=2, keepdims=True)
    gain = rng.uniform(0.75, 1.3) * rng.uniform(0.92, 1.08, 3)
    return ((grey + (values - grey) * rng.uniform(0.7, 1.3)) * gain * 255).clip(0, 255).astype(np.uint8)


def _sample_affine(aspect: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix and shift from output to source coordinates, both in -0.5..0.5.

    The crop is slight, because a grasper is often visible only at the edge.
    """
    angle, extent = np.radians(rng.normal(0, 10)), rng.uniform(0.9, 1.12, 2)
    rotation = np.array([[np.cos(angle), -np.sin(angle) / aspect], [np.sin(angle) * aspect, np.cos(angle)]])
    mirror = np.where(rng.random(2) < (0.5, 0.2), -1, 1)
    return rotation * extent * mirror, rng.uniform(-0.03, 0.03, 2)


def augment_image(
    example: LabelledImage, size: tuple[int, int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixels at `size`, and a (patches, tools) mask of the patches outside each boxed tool's boxes."""
    height, width = size
    image = _randomize_sharpness(Image.fromarray(example.pixels), example.source.startswith("case"), rng)
    matrix, shift = _sample_affine(image.width / image.height, rng)
    size_pixels = np.array([width, height])
    pixel_matrix = matrix * size_pixels[:, None] / size_pixels
    offset = (shift + 0.5 - matrix.sum(axis=1) / 2) * size_pixels
    coefficients = np.column_stack([pixel_matrix, offset]).ravel().tolist()
    resized = image.resize((width, height), Image.Resampling.BICUBIC)
    view = resized.transform(resized.size, Image.Transform.AFFINE, coefficients, Image.Resampling.BICUBIC)

    rows, columns = np.indices((height // PATCH_PIXELS, width // PATCH_PIXELS)).reshape(2, -1)
    centres = (np.column_stack([columns, rows]) + 0.5) * PATCH_PIXELS / size_pixels - 0.5
    positions = centres @ matrix.T + shift + 0.5
    is_outside_box = np.zeros((len(positions), len(TOOLS)), bool)
    is_outside_box[:, [tool for tool, _ in example.boxes]] = True
    for tool, box in example.boxes:
        widened = box + BOX_MARGIN
        is_outside_box[:, tool] &= ((positions < widened[:2]) | (positions > widened[2:])).any(axis=1)
    return _jitter_colours(np.array(view), rng), is_outside_box
