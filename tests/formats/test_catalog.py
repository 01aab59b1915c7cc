"""Consistency of the `LabelFormat` records with the functions that they name."""

import inspect
import subprocess
import sys
from pkgutil import resolve_name

import pytest
from helpers import create_uniform_timebase

from napari_zibnet.formats.base import ExportContents
from napari_zibnet.formats.catalog import FORMATS, LABEL_FORMATS, WRITABLE_FORMATS
from napari_zibnet.formats.registry import WRITERS
from napari_zibnet.tracks.labels import LabelOrigin, LabelSource, LabelTrack, VideoLabels


@pytest.mark.parametrize("format", LABEL_FORMATS, ids=lambda format: format.name)
def test_record_names_functions_with_the_required_signatures(format):
    for reference, parameter_count in ((format.recognizer, 1), (format.reader, 3)):
        assert len(inspect.signature(resolve_name(f"napari_zibnet.formats.{reference}")).parameters) == parameter_count


@pytest.mark.parametrize("name", WRITERS)
def test_written_suffixes_equal_the_writer_output(name):
    origins = {0: LabelOrigin(LabelSource.CORRECTED), 1: LabelOrigin(LabelSource.PREDICTED)}
    # A change within a sample, and a prediction, produce every sidecar.
    track = LabelTrack.from_rows([(0, 30, 0, 0), (30, 50, 1, 0), (50, 100, 1, 1)])
    labels, timebase = VideoLabels({"Hook": track, "Access": track}, origins), create_uniform_timebase(100, 25)
    files = WRITERS[name](ExportContents("v", "v.mp4", (48, 96), timebase, labels, {}, phase_names=("Access",)))
    assert files.keys() == set(WRITABLE_FORMATS[name].written_suffixes)


def test_export_help_lists_every_format_without_importing_numpy():
    script = "import sys; sys.modules['numpy'] = None; from napari_zibnet.cli import app; app(['export', '--help'])"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "|".join(FORMATS) in output
