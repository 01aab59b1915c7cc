"""The starter's labelled training images, preprocessed for the backbone."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import skimage.data
from PIL import Image, ImageFilter

from napari_zibnet import open_video
from napari_zibnet.formats.tables.cholec80 import read_labels
from napari_zibnet.model.architectures import DEFAULT_ARCHITECTURE
from napari_zibnet.model.backbone import find_content_columns, preprocess_preview
from napari_zibnet.tracks.spans import ABSENT, PRESENT, UNREVIEWED
from napari_zibnet.tracks.tools import DEFAULT_TOOLS
from napari_zibnet.video.previews import compute_preview_size, encode_preview

TOOLS = list(DEFAULT_TOOLS)
NO_TOOLS = np.full(len(TOOLS), ABSENT, np.int8)
PHOTOGRAPHS = ("astronaut", "camera", "chelsea", "coffee", "rocket", "page")  # scikit-image's; public domain or CC0
CROPS_PER_PHOTOGRAPH, BLANK_COUNT = 6, 40

type Box = tuple[int, np.ndarray]  # tool index, and its tip's (left, top, right, bottom) as fractions of the image


@dataclass(frozen=True)
class LabelledImage:
    source: str  # its video, or "photograph" or "blank"
    pixels: np.ndarray
    tools: np.ndarray
    out_of_body: int
    boxes: tuple[Box, ...] = ()


def iter_surgical_images(data_directory: Path) -> Iterator[LabelledImage]:
    boxes = dict(list(pd.read_csv(data_directory / "operations-boxes.csv").groupby(["video", "frame"])))
    out_of_body_spans = pd.read_csv(data_directory / "whole-out-of-body.csv")
    for subset in ("whole", "more-frames", "operations"):
        for path in sorted((data_directory / subset / "videos").glob("*.mp4")):
            labels = read_labels(data_directory / subset / "tool_annotations" / f"{path.stem}-tool.txt")
            video, spans = open_video(path), out_of_body_spans[out_of_body_spans.video == path.stem]
            previews = video.iter_frames(labels.frames, compute_preview_size(video.size))
            for frame, tools, preview in zip(labels.frames, labels.values, previews, strict=True):
                is_out_of_body = ((spans.start_frame <= frame) & (frame < spans.stop_frame)).any()
                rows = boxes[path.stem, frame].to_numpy() if (path.stem, frame) in boxes else []
                frame_boxes = tuple((TOOLS.index(row[2]), _normalize_box(row[3:], video.size, preview)) for row in rows)
                pixels = preprocess_preview(encode_preview(preview), DEFAULT_ARCHITECTURE.input_size)
                yield LabelledImage(path.stem, pixels, tools, int(is_out_of_body), frame_boxes)


def _normalize_box(corners: np.ndarray, frame_size: tuple[int, int], preview: np.ndarray) -> np.ndarray:
    """Convert `corners` from frame pixels to fractions of the backbone's input, which has no black borders."""
    left, right = np.array(find_content_columns(preview)) / preview.shape[1]
    fractions = corners.astype(float) / np.tile(frame_size[::-1], 2)
    fractions[::2] = (fractions[::2] - left) / (right - left)
    return fractions.clip(0, 1)


def iter_photograph_images(rng: np.random.Generator) -> Iterator[LabelledImage]:
    """Yield out-of-body examples with faces, rooms and text, which are rare in the operations."""
    for name in PHOTOGRAPHS:
        photograph = Image.fromarray(getattr(skimage.data, name)()).convert("RGB")
        for _ in range(CROPS_PER_PHOTOGRAPH):
            extent = rng.uniform(0.4, 1)
            corner = rng.uniform(0, 1 - extent, 2)
            window = np.r_[corner, corner + extent] * np.tile(photograph.size, 2)
            crop = photograph.resize(DEFAULT_ARCHITECTURE.input_size[::-1], box=tuple(window))
            crop = crop.filter(ImageFilter.GaussianBlur(rng.uniform(0, 3)))
            yield LabelledImage("photograph", np.array(crop), NO_TOOLS, PRESENT)


def iter_blank_images(rng: np.random.Generator) -> Iterator[LabelledImage]:
    """Yield uniform, noisy images, as from an unplugged, covered or fogged endoscope."""
    for _ in range(BLANK_COUNT):
        level = rng.choice([0, 0, 8, 16]) if rng.random() < 0.5 else rng.uniform(0, 255, rng.choice([1, 3]))
        noise = rng.normal(0, rng.choice([0, 0, 2, 6]), (*DEFAULT_ARCHITECTURE.input_size, 3))
        yield LabelledImage("blank", (level + noise).clip(0, 255).astype(np.uint8), NO_TOOLS, UNREVIEWED)


def load_images(data_directory: Path) -> list[LabelledImage]:
    rng = np.random.default_rng(0)
    return [*iter_surgical_images(data_directory), *iter_photograph_images(rng), *iter_blank_images(rng)]
