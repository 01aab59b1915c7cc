"""General dialogs: file selection, questions and help."""

import html
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from qtpy import QtWidgets
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QDialogButtonBox, QFileDialog, QInputDialog, QListWidget, QMessageBox, QWidget

from ..formats.registry import LABEL_SUFFIXES
from ..video.container import VIDEO_SUFFIXES
from ..video.dicom import DICOM_SUFFIXES
from ..video.image_sequence import FPS_LIMITS
from ..video.names import natural_sort_key
from .widgets import create_column_layout, create_plain_label, create_row_layout

_Buttons = QDialogButtonBox.StandardButton


def _choose_files(parent: QWidget, title: str, filter_name: str, suffixes: Iterable[str]) -> list[Path]:
    patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in sorted(suffixes))
    file_names, _ = QFileDialog.getOpenFileNames(parent, title, "", f"{filter_name} ({patterns});;All files (*)")
    return sorted(map(Path, file_names), key=natural_sort_key)


def choose_videos(parent: QWidget, title: str) -> list[Path]:
    return _choose_files(parent, title, "Videos", VIDEO_SUFFIXES | DICOM_SUFFIXES)


def choose_label_files(parent: QWidget, title: str) -> list[Path]:
    return _choose_files(parent, title, "Labels", LABEL_SUFFIXES)


def choose_directory(parent: QWidget, title: str) -> Path | None:
    directory_name = QFileDialog.getExistingDirectory(parent, title)
    return Path(directory_name) if directory_name else None


def _create_question_box[Answer](
    parent: QWidget, text: str, answers: Mapping[str, Answer]
) -> tuple[QMessageBox, Callable[[], Answer | None]]:
    """Return a box with a button for each key of `answers`, and a function that returns the clicked one's value."""
    box = QMessageBox(parent)
    box.setWindowTitle("ZIBNet")
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(text)
    buttons = {box.addButton(label, QMessageBox.ButtonRole.AcceptRole): answer for label, answer in answers.items()}
    box.addButton(QMessageBox.StandardButton.Cancel)
    box.finished.connect(box.deleteLater)
    return box, lambda: next((answer for button, answer in buttons.items() if button is box.clickedButton()), None)


def ask_question[Answer: str](
    parent: QWidget,
    text: str,
    *answers: Answer,
    details: str = "",
    is_destructive: bool = False,
    is_informational: bool = False,
) -> Answer | None:
    """Return the chosen element of `answers`, or None for Cancel. With `is_destructive`, Cancel is the default."""
    box, get_answer = _create_question_box(parent, text, {str(answer): answer for answer in answers})
    box.setDetailedText(details)
    if is_informational:
        box.setStandardButtons(QMessageBox.StandardButton.Close)
    if is_destructive:
        box.setDefaultButton(QMessageBox.StandardButton.Cancel)
    box.exec()
    return get_answer()


def ask_question_async[Answer](
    parent: QWidget, text: str, answers: Mapping[str, Answer], on_answer: Callable[[Answer], None]
) -> None:
    """Ask without blocking, since the source application of a drop waits until the drop is handled.

    `answers` maps each button's label to the value that `on_answer` gets. Cancel does not call it.
    """
    box, get_answer = _create_question_box(parent, text, answers)

    def on_finished() -> None:
        if (answer := get_answer()) is not None:
            on_answer(answer)

    box.finished.connect(on_finished)
    box.open()


def ask_image_rate(parent: QWidget, directory_names: str) -> QInputDialog:
    """Open and return a non-blocking dialog that asks for an image sequence's frame rate."""
    dialog = QInputDialog(parent)
    dialog.setWindowTitle("ZIBNet")
    dialog.setLabelText(
        f"<b>How many pictures make one second of {html.escape(directory_names)}?</b><br><br>"
        "Most public data sets have 1. If every frame was saved, give the video’s rate, such as 25.<br>"
        "All times depend on it, and only removing the recording lets you change it."
    )
    dialog.setDoubleDecimals(3)
    dialog.setDoubleRange(*FPS_LIMITS)
    dialog.setDoubleValue(1)
    dialog.setOkButtonText("Add")
    dialog.setCancelButtonText("Leave out")
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()
    return dialog


def ask_text(parent: QWidget, question: str, text: str = "") -> str | None:
    field = QtWidgets.QLineEdit(text)
    field.selectAll()
    return field.text() if run_dialog(QDialog(parent), "ZIBNet", create_plain_label(question), field) else None


def run_dialog(dialog: QDialog, title: str, *content: QWidget | QtWidgets.QLayout) -> bool:
    """Show `content` modally above OK and Cancel, and return whether the user accepted."""
    buttons = QDialogButtonBox(_Buttons.Ok | _Buttons.Cancel)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    dialog.setWindowTitle(title)
    dialog.setMinimumWidth(420)
    create_column_layout(dialog, *content, buttons).setContentsMargins(12, 12, 12, 12)
    is_accepted = bool(dialog.exec())
    dialog.deleteLater()
    return is_accepted


def ask_part_order(parent: QWidget, paths: list[Path]) -> list[Path] | None:
    part_list = QListWidget()
    part_list.setDragDropMode(QListWidget.DragDropMode.InternalMove)
    items = {path: QtWidgets.QListWidgetItem(path.name, part_list) for path in paths}
    label = create_plain_label("They become one recording, in this order. Drag to change it.")
    if not run_dialog(QDialog(parent), "Join files", label, part_list):
        return None
    return sorted(paths, key=lambda path: part_list.row(items[path]))


def show_help(parent: QWidget, sections: dict[str, list[tuple[str, str]]]) -> QDialog:
    def create_browser(titles: list[str]) -> QtWidgets.QTextBrowser:
        lines = []
        for title in titles:
            lines.append(f"<tr><td colspan=2 style='padding-top:8px'><b><big>{title}</big></b></td></tr>")
            lines += [
                f"<tr><td style='white-space:nowrap; padding-right:12px'><b>{html.escape(keys)}</b></td>"
                f"<td>{html.escape(text)}</td></tr>"
                for keys, text in sections[title]
            ]
        browser = QtWidgets.QTextBrowser()
        browser.setHtml(f"<table cellspacing=2>{''.join(lines)}</table>")
        return browser

    dialog, titles = QDialog(parent), list(sections)
    dialog.setWindowTitle("Keys and mouse")
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    columns = ([titles[1]], [titles[0], *titles[2:4]], titles[4:])
    create_column_layout(dialog, create_row_layout(*map(create_browser, columns)))
    dialog.resize(1340, 680)
    dialog.show()
    return dialog
