"""Dictionary-encoded table columns, which take about 1 to 10 bytes per cell."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

CHUNK_ROW_COUNT = 4096
_SEPARATOR = "\0"  # `read_lines` rejects text that contains it


class ColumnChunk(NamedTuple):
    joined_texts: str
    codes: np.ndarray  # each row's index into `unique_texts`

    @staticmethod
    def from_cells(cells: Sequence[str]) -> ColumnChunk:
        code_by_text = {text: code for code, text in enumerate(dict.fromkeys(cells))}
        codes = np.fromiter(map(code_by_text.__getitem__, cells), np.min_scalar_type(len(code_by_text)), len(cells))
        return ColumnChunk(_SEPARATOR.join(map(str.strip, code_by_text)), codes)

    @property
    def unique_texts(self) -> list[str]:
        return self.joined_texts.split(_SEPARATOR)

    def decode_cells(self, rows: np.ndarray | slice = slice(None)) -> list[str]:
        return list(map(self.unique_texts.__getitem__, self.codes[rows].tolist()))


@dataclass(frozen=True)
class PackedColumn:
    chunks: list[ColumnChunk]

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(chunk.decode_cells() for chunk in self.chunks)

    def iter_distinct_texts(self) -> Iterator[str]:
        """Yield every distinct text in row order, once per chunk that contains it."""
        return chain.from_iterable(chunk.unique_texts for chunk in self.chunks)

    def to_array(self, convert_cell: Callable[[str], object], dtype: DTypeLike) -> np.ndarray:
        values, start = np.empty(sum(len(chunk.codes) for chunk in self.chunks), dtype), 0
        for chunk in self.chunks:
            unique_values = np.array(list(map(convert_cell, chunk.unique_texts)), dtype)
            values[start : start + len(chunk.codes)] = unique_values[chunk.codes]
            start += len(chunk.codes)
        return values

    def select_rows(self, sorted_rows: np.ndarray) -> PackedColumn:
        chunk_starts = np.cumsum([0, *(len(chunk.codes) for chunk in self.chunks)])
        split_indices = sorted_rows.searchsorted(chunk_starts)
        chunks = []
        for index in np.flatnonzero(np.diff(split_indices)):
            rows = sorted_rows[split_indices[index] : split_indices[index + 1]] - chunk_starts[index]
            chunks.append(ColumnChunk.from_cells(self.chunks[index].decode_cells(rows)))
        return PackedColumn(chunks)
