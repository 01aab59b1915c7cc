"""Label layers: the project's layer, and one for each second reader."""

from dataclasses import dataclass

from ..errors import ZibnetError
from .database import Database

_SECOND_READ_KIND = "second read"


@dataclass(frozen=True)
class Layer:
    """An immutable handle on one set of labels: the project's, or one blind second read."""

    id: int
    is_adjudicating: bool = False  # edits replace the project's labels, and preserve both reads

    @property
    def is_second_read(self) -> bool:
        return self.id != PROJECT_LAYER.id


PROJECT_LAYER = Layer(1)
ADJUDICATION_LAYER = Layer(1, is_adjudicating=True)
FIRST_READ_LAYER = Layer(2)  # the project's labels that adjudication has replaced


class LayerRepository:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get_reader_layers(self, video_id: int | None = None) -> dict[str, Layer]:
        """Return the layers by reader name; with `video_id`, only those that have labels in that video."""
        has_labels_condition = "EXISTS (SELECT 1 FROM labels WHERE video = ? AND layer = layers.id)"
        query = f"SELECT reader, id FROM layers WHERE kind = ? AND (? IS NULL OR {has_labels_condition}) ORDER BY id"
        rows = self._db.fetch_rows(query, _SECOND_READ_KIND, video_id, video_id)
        return {reader: Layer(layer_id) for reader, layer_id in rows}

    def __getitem__(self, reader: str | None) -> Layer:
        """Return the existing layer of `reader`, or the project's layer if `reader` is None."""
        if reader is None:
            return PROJECT_LAYER
        layers = {name.casefold(): layer for name, layer in self.get_reader_layers().items()}
        if reader.casefold() not in layers:
            raise ZibnetError(f"The project has no second read by {reader!r}.")
        return layers[reader.casefold()]

    def get_or_create_layer(self, reader: str) -> Layer:
        if not reader.strip():
            raise ZibnetError(f"A second read needs its reader's name, but reader is {reader!r}.")
        if reader.casefold() not in map(str.casefold, self.get_reader_layers()):
            with self._db.transaction():  # check again under the write lock
                if reader.casefold() not in map(str.casefold, self.get_reader_layers()):
                    self._db.insert("layers", kind=_SECOND_READ_KIND, reader=reader)
        return self[reader]
