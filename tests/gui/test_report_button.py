import pandas as pd
from qtpy.QtGui import QDesktopServices

from napari_zibnet import stats
from napari_zibnet.api.project import get_store
from napari_zibnet.gui import dialogs, reporting
from napari_zibnet.gui.docks.balance_panel import BalancePanel
from napari_zibnet.tracks.imbalance import format_label_shortages, format_sample_counts


def test_the_gui_writes_a_report_and_its_counts_match_stats(user, tmp_path, monkeypatch):
    project, output_directory, questions, opened_files = user.project, tmp_path / "out", [], []
    project.label("clip", "Hook", 0, 50)
    output_directory.mkdir()
    (output_directory / "usage.csv").write_text("mine", encoding="utf-8")
    monkeypatch.setattr(dialogs, "choose_directory", lambda *ignored: output_directory)
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: not opened_files.append(url.toLocalFile()))

    monkeypatch.setattr(dialogs, "ask_question", lambda *ignored, **options: None)
    reporting.write_report(user.session)
    user.wait_until_idle()
    assert (output_directory / "usage.csv").read_text("utf-8") == "mine"

    def choose_first_answer(parent, text, *answers, **options):
        questions.append(answers[0])
        return answers[0]

    monkeypatch.setattr(dialogs, "ask_question", choose_first_answer)
    reporting.write_report(user.session)
    user.wait_until(lambda: opened_files, timeout_seconds=20)
    assert (questions, opened_files) == (
        ["Replace", "Open the report"],
        [(output_directory / "report.html").as_posix()],
    )
    assert "Operation 1,Hook,2.0,1," in (output_directory / "usage.csv").read_text("utf-8")

    panel, statistics = BalancePanel(user.session, show_pairs=False), stats(project.path)
    user.qtbot.addWidget(panel)
    panel.refresh()
    user.wait_until(
        lambda: (
            panel.summary_label.text() == f"{format_sample_counts(statistics)} {format_label_shortages(statistics)}"
        ),
        timeout_seconds=20,
    )


def test_the_report_waits_for_missing_scores(start, demo, tmp_path, monkeypatch):
    user, questions = start().open_path(demo.path), []
    get_store(demo).get_scores_file(demo.videos["demo"], demo.models.active).unlink()
    monkeypatch.setattr(dialogs, "choose_directory", lambda *ignored: tmp_path / "out")
    monkeypatch.setattr(dialogs, "ask_question", lambda *ignored, **options: questions.append(1))
    reporting.write_report(user.session)
    user.wait_until(lambda: questions)
    assert pd.read_csv(tmp_path / "out" / "usage.csv").unknown_seconds.max() == 0
