"""Validation of the writers' output with the target tools' own libraries.

Datumaro and Label Studio's SDK are large and depend on OpenCV, so .ci/run installs them in a separate environment.
"""

import json

import datumaro
import numpy as np
from label_studio_sdk import label_interface as sdk

from napari_zibnet.formats.base import ExportContents
from napari_zibnet.formats.registry import WRITERS
from napari_zibnet.tracks.labels import LabelOrigin, LabelSource, LabelTrack, VideoLabels
from napari_zibnet.tracks.timebase import Timebase

ORIGINS = {0: LabelOrigin(LabelSource.CORRECTED), 1: LabelOrigin(LabelSource.PREDICTED)}
LABELS = VideoLabels({"<b>Hook": LabelTrack.from_rows([(0, 25, 0, 0), (25, 50, 1, 0), (50, 75, 1, 1)])}, ORIGINS)
CONTENTS = ExportContents("v", "v.mp4", (48, 96), Timebase(np.arange(101) / 25), LABELS, {})


def test_datumaro_reads_the_cvat_export(tmp_path):
    (tmp_path / "v.xml").write_bytes(b"".join(WRITERS["cvat"](CONTENTS)["-cvat.xml"]))
    (tmp_path / "images").mkdir()
    for frame in range(100):  # Datumaro requires the image files, but does not read them
        (tmp_path / "images" / f"frame_{frame:06}").touch()
    dataset = datumaro.Dataset.import_from(str(tmp_path / "v.xml"), "cvat")
    names = [label.name for label in dataset.categories()[datumaro.AnnotationType.label]]
    tags = {item.attributes["frame"]: [names[tag.label] for tag in item.annotations] for item in dataset}
    assert [tags[frame] for frame in (24, 25, 50)] == [[], ["<b>Hook"], ["Unreviewed: <b>Hook", "Predicted: <b>Hook"]]


def test_label_studios_sdk_accepts_the_config_and_the_regions():
    tasks, config = WRITERS["label-studio"](CONTENTS).values()
    interface, (task,) = sdk.LabelInterface(config.decode()), json.loads(tasks)
    interface.validate()
    assert interface.validate_annotation(task["annotations"][0])
    assert interface.validate_prediction(task["predictions"][0])
    task["annotations"][0]["result"][0]["value"]["timelinelabels"] = ["Unknown"]
    assert not interface.validate_annotation(task["annotations"][0])
