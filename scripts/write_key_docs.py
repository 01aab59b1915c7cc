"""Write docs/keys.md from the GUI's keymap."""

from pathlib import Path

from napari_zibnet.gui.input.keymap import format_help_markdown

(Path(__file__).parent.parent / "docs" / "keys.md").write_text(format_help_markdown(), encoding="utf-8")
