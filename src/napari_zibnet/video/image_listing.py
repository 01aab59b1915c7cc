"""Selection and ordering of the images of a directory's sequence, from their file names alone."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from ..errors import VideoError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
MIN_SEQUENCE_IMAGES = 10  # fewer images may be unrelated stills

_DIGITS_PATTERN = re.compile(r"(\d+)")
_TIME_OF_DAY_PATTERN = re.compile(r"(?<!\d)(?=(\d\d?[-_.:h][0-5]\d[-_.:m][0-5]\d)(?!\d))")
_MAX_IMAGE_NUMBER = np.iinfo(np.int64).max

type _NumberedName = tuple[tuple[int, ...], str]  # the numbers in a file name, and the name
type _CandidateSequence = tuple[list[_NumberedName], int | None]  # ordered images, and their counter's position


@dataclass(frozen=True, eq=False)
class ImageListing:
    names: tuple[str, ...]  # in natural order
    numbers: np.ndarray | None  # strictly increasing; None if the names hold times of day instead

    def __len__(self) -> int:
        return len(self.names)


def is_image_name(name: str) -> bool:
    # macOS writes "._name.png" metadata files on shared drives.
    return name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")


def find_image_listing(directory: Path) -> ImageListing | None:
    """Return None if no two image names share a numbered pattern. Raise VideoError if the order is ambiguous."""
    try:
        names = tuple(os.listdir(directory))  # noqa: PTH208 (Path objects are 5 times slower)
    except OSError as error:
        raise VideoError(f"{directory} cannot be read: {error.strerror}.") from error
    return _parse_image_listing(directory.name, names)


def is_image_sequence(directory: Path) -> bool:
    """Return True also for an ambiguous or unreadable sequence, so that opening it reports the error."""
    try:
        return directory.is_dir() and find_image_listing(directory) is not None
    except VideoError:
        return True


def get_image_listing(directory: Path) -> ImageListing:
    listing = find_image_listing(directory)
    if listing is None:
        raise VideoError(f"{directory} contains no sequence of numbered images.")
    return listing


@lru_cache(maxsize=2)  # each check lists the directory again, usually with the same result
def _parse_image_listing(directory_name: str, names: tuple[str, ...]) -> ImageListing | None:
    images_by_pattern: dict[tuple[str, ...], list[_NumberedName]] = defaultdict(list)
    for name in sorted(filter(is_image_name, names)):  # presorting speeds up the tuple sort below
        tokens = _DIGITS_PATTERN.split(name.rpartition(".")[0].casefold())
        if len(tokens) > 1:
            images_by_pattern[tuple(tokens[::2])].append((tuple(map(int, tokens[1::2])), name))
    sequences = [sequence for group in images_by_pattern.values() for sequence in _split_into_sequences(sorted(group))]
    sequences.sort(key=lambda sequence: (-len(sequence[0]), sequence[0][0][1]))
    if not sequences or len(sequences[0][0]) < 2:
        return None
    (images, counter_position), *others = sequences
    other_count = sum(len(other) for other, _ in others)
    if other_count >= MIN_SEQUENCE_IMAGES or 2 * other_count > len(images):
        raise VideoError(
            f"{directory_name} contains more than one series of images, such as {images[0][1]} and "
            f"{others[0][0][0][1]}. Move each series to a separate directory."
        )
    for (numbers, name), (next_numbers, next_name) in pairwise(images):
        if numbers == next_numbers:
            raise VideoError(f"{directory_name} has two images with one number, {name} and {next_name}. Remove one.")
    ordered_names = tuple(name for _, name in images)
    if counter_position is None or images[-1][0][counter_position] > _MAX_IMAGE_NUMBER:
        return ImageListing(ordered_names, None)
    return ImageListing(ordered_names, np.array([numbers[counter_position] for numbers, _ in images], np.int64))


def _split_into_sequences(images: list[_NumberedName]) -> list[_CandidateSequence]:
    """Split sorted names that differ only in their numbers, such as video01_7 and video02_7, into sequences."""
    distinct_counts = [len({numbers[position] for numbers, _ in images}) for position in range(len(images[0][0]))]
    varying = [position for position, count in enumerate(distinct_counts) if count > 1]
    first_varying = varying[0] if varying else 0
    is_time_of_day = _is_in_time_of_day(images[0][1], first_varying)
    if is_time_of_day or not varying or distinct_counts[first_varying] == len(images):
        return [(images, None if is_time_of_day else first_varying)]
    counter_position = max(reversed(varying), key=distinct_counts.__getitem__)
    by_other_numbers: dict[tuple[int, ...], list[_NumberedName]] = defaultdict(list)
    for numbers, name in images:
        by_other_numbers[numbers[:counter_position] + numbers[counter_position + 1 :]].append((numbers, name))
    return [(sequence, counter_position) for sequence in by_other_numbers.values()]


def _is_in_time_of_day(name: str, position: int) -> bool:
    """Return whether the number at index `position` in `name` is part of a time of day."""
    offset = list(_DIGITS_PATTERN.finditer(name))[position].start()
    return any(match.start(1) <= offset < match.end(1) for match in _TIME_OF_DAY_PATTERN.finditer(name))
