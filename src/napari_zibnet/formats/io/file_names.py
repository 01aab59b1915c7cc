"""Finding files across Unicode normalization forms: macOS stores file names decomposed (NFD)."""

from pathlib import Path
from unicodedata import normalize


def find_file(path: Path) -> Path | None:
    """Return the existing file whose name is `path.name` in any normalization form, or None."""
    names = dict.fromkeys([path.name, normalize("NFC", path.name), normalize("NFD", path.name)])
    return next(filter(Path.is_file, map(path.with_name, names)), None)
