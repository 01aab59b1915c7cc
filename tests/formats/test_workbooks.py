"""Reading labels from Excel workbooks."""

import zipfile
from datetime import time, timedelta

import pytest
from helpers import create_uniform_timebase, write_video
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from napari_zibnet import ZibnetError
from napari_zibnet.formats.base import ReadOptions
from napari_zibnet.formats.registry import read_entries

FRAME_ROWS = [["Frame", "Hook"], [0, 0], [100, 1]]
FRAME_LABELS = {"Hook": [(0, 25, 0), (100, 125, 1)]}
INTERVAL_LABELS = {"Hook": [(100, 200, 1)]}


def write_workbook(directory, name="plain.xlsx", **sheets):
    workbook = Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(directory / name)
    return directory / name


def replace_sheet_xml(path, old, new):
    """Replace `old` with `new` in the first worksheet's XML, to imitate programs other than openpyxl."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    assert old in parts[sheet]
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (parts | {sheet: parts[sheet].replace(old, new)}).items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        ([["Case 1"], [], [None, "Frame", "Hook"], [None, 0.0, False], [None, "100", True]], FRAME_LABELS),
        ([["tool", "start", "stop"], ["Hook", time(0, 0, 4), timedelta(seconds=8)]], INTERVAL_LABELS),
        ([["tool", "start_s", "stop_s"], ["Hook", time(0, 0, 4, 40_000), 7.96]], {"Hook": [(101, 199, 1)]}),
        ([["Time", "Behavior", "Status"], [0, "Hook", "START"], [8, "Hook", "STOP"]], {"Hook": [(0, 200, 1)]}),
        ([[None, "background", "Hook"], [0, 1, 0], [1, -1, -1]], {"Hook": [(0, 1, 0)]}),
    ],
)
def test_each_table_format_is_read_from_a_worksheet(study, tmp_path, rows, labels):
    assert study.import_files(write_workbook(tmp_path, Sheet1=rows)) == labels


def test_tool_and_phase_worksheets_are_read_and_notes_are_ignored(study, tmp_path):
    phases = [["Frame", "Phase"], [0, "Access"], [1, "Access"]]
    labels = study.import_files(
        write_workbook(tmp_path, Notes=[["Hook", "The L-shaped one"]], Tools=FRAME_ROWS, Steps=phases, Empty=[])
    )
    assert (labels["Hook"], labels["Access"]) == (FRAME_LABELS["Hook"], [(0, 2, 1)])
    assert ("Ignored the sheet 'Notes'" in study.report, "Empty" in study.report) == (True, False)


def test_worksheets_match_videos_by_title(study, tmp_path):
    file = write_workbook(tmp_path, "all.xlsx", plain=FRAME_ROWS, other=[["Frame", "Hook"], [0, 1]])
    with pytest.raises(ZibnetError, match="no video for 'other'"):
        study.import_files(file)
    assert study.import_files(file, video="plain") == FRAME_LABELS
    assert "other videos: 'other'" in study.report
    study.project.add_video(write_video(tmp_path / "other.mp4", 30))
    assert (study.import_files(file), study.get_labels("other")) == (FRAME_LABELS, {"Hook": [(0, 25, 1)]})


@pytest.mark.parametrize("rows", [[["Bild", "Hook"], [25, 1]], [["tool", "start_s", "stop_s"], ["Hook", 2, 3]]])
def test_ambiguous_worksheet_is_rejected_unless_ignored(study, tmp_path, rows):
    file = write_workbook(tmp_path, First=FRAME_ROWS, Second=rows)
    with pytest.raises(ZibnetError, match="'Second'") as error:
        study.import_files(file)
    assert study.import_files(file, ignore=[error.value.field]) == FRAME_LABELS


def test_formula_is_read_from_its_stored_result(study, tmp_path):
    file = write_workbook(tmp_path, Sheet1=[["Frame", "Hook"], [0, 0], [100, "=1-B2"]])
    with pytest.raises(ZibnetError, match="B3 has no stored result"):
        study.import_files(file)
    replace_sheet_xml(file, b'ref="A1:B3"', b'ref="A1"')
    assert study.import_files(replace_sheet_xml(file, b"</f>", b"</f><v>1</v>")) == FRAME_LABELS


def test_ambiguous_numbers_and_times_are_rejected(study, tmp_path):
    with pytest.raises(ZibnetError, match=r"sheet 'A': line 2.*not a whole number"):
        study.import_files(write_workbook(tmp_path, A=[["Frame", "Hook"], [1.025, 1]]))
    workbook = Workbook()
    workbook.active.append(["tool", "start_s", "stop_s"])
    workbook.active.append(["Hook", 0, time(0, 8)])
    workbook.active["C2"].number_format = "h:mm"
    workbook.save(tmp_path / "plain.xlsx")
    with pytest.raises(ZibnetError, match="'0 h 8 min' is not a time"):
        study.import_files(tmp_path / "plain.xlsx")


def test_scores_are_imported_from_a_workbook(study, tmp_path):
    assert study.import_files(write_workbook(tmp_path, "plain_pred.xlsx", Sheet1=[["Frame", "Hook"], [0, 0.125]])) == {}
    assert study.project.scores("plain")["Hook"].iloc[0] == pytest.approx(0.125, abs=1e-3)


@settings(max_examples=12)
@given(st.lists(st.sampled_from([0, 1, 0.0, 1.0, True, False, "yes", " no", None]), min_size=1, max_size=8))
def test_worksheet_and_csv_yield_equal_labels(tmp_path, cells):
    rows = [["Frame", "Hook"], *([25 * n, cell] for n, cell in enumerate(cells))]
    text = tmp_path / "v.csv"
    text.write_text("\n".join(f"{frame},{'' if cell is None else cell}" for frame, cell in rows), encoding="utf-8")
    entries = (read_entries(file, ReadOptions())[0] for file in (text, write_workbook(tmp_path, Sheet1=rows)))
    text_tracks, sheet_tracks = (entry.map_to_frames(create_uniform_timebase(200, 25)).tracks for entry in entries)
    assert sheet_tracks == text_tracks
