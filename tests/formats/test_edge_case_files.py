"""Edge cases in third-party label files for plain.mp4. Each file yields the expected labels or is rejected."""

import json
from pathlib import Path

import pytest
from helpers import EDGE_CASE_VIDEO_DIRECTORY

from napari_zibnet import Project, ZibnetError, import_labels
from napari_zibnet.api.project import get_store
from napari_zibnet.errors import Remedy

FIXTURE_DIRECTORY = Path(__file__).parent / "awkward"
HOOK_LABELS = {"Hook": [(0, 100, 0), (100, 200, 1)]}
HOOK_AND_GRASPER_LABELS = HOOK_LABELS | {"Grasper": [(0, 50, 1), (50, 200, 0)]}


@pytest.fixture
def import_file(tmp_path):
    """Return a function that imports a fixture file, or `text` under `name`, into a new project."""

    def run(name, text=None, sample_rate=1, **options):
        path = FIXTURE_DIRECTORY / name if text is None else tmp_path / name
        if text is not None:
            path.write_text(text, encoding="utf-8")
        directory = tmp_path / f"project{len(list(tmp_path.iterdir()))}"
        with Project.create(directory, ["Grasper", "Hook"], starter=False, sample_rate=sample_rate) as project:
            video = project.add_video(EDGE_CASE_VIDEO_DIRECTORY / "plain.mp4")
            run.report = "\n".join(import_labels(project, [path], **({"video": "plain"} | options)))
            return {
                tool: list(track.states)
                for tool, track in get_store(project).get_human_labels(video).tracks.items()
                if track
            }

    return run


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("status_column.csv", {}, HOOK_LABELS),
        ("video_with_extension.csv", {"video": None}, {"Hook": [(100, 200, 1)]}),
        *(("one_row_a_second.txt", {"sample_rate": rate}, HOOK_LABELS) for rate in (0.25, 1, 2, 5)),
        ("frames_from_1.csv", {}, {"Hook": [(0, 99, 0), (100, 200, 1)]}),
        ("cvat_pictures_at_2fps.xml", {"fps": 2}, HOOK_LABELS),
        ("label_studio_alias.json", {"video": None}, HOOK_LABELS),
        ("one_row_past_the_end.txt", {}, HOOK_LABELS),
        ("workbook.xlsx", {}, HOOK_LABELS),
        ("cvat_as_downloaded.zip", {"video": None}, HOOK_LABELS),
        ("deepethogram.csv", {}, {"Hook": [(0, 100, 0), (100, 150, 1)]}),
        ("label_studio_other_key.json", {}, HOOK_LABELS),
        ("boris_modifiers.csv", {}, HOOK_AND_GRASPER_LABELS),
        ("elan_values.eaf", {}, HOOK_AND_GRASPER_LABELS),
        ("boris_part_of_the_video.csv", {}, {"Hook": [(100, 150, 1)]}),
        ("boris_part_of_the_video.csv", {"gaps_absent": True}, {"Hook": [(0, 100, 0), (100, 150, 1), (150, 200, 0)]}),
    ],
)
def test_fixture_file_yields_expected_labels(import_file, name, options, expected):
    assert import_file(name, **options) == expected


@pytest.mark.parametrize(
    ("name", "cause", "remedy"),
    [
        ("cvat_for_video_lost_its_tags.xml", "CVAT for images", None),
        ("cvat_pictures_at_2fps.xml", "made of pictures", Remedy.SPECIFY_RATE),
    ],
)
def test_unreadable_fixture_file_raises_with_remedy(import_file, name, cause, remedy):
    with pytest.raises(ZibnetError, match=cause) as error:
        import_file(name)
    assert error.value.remedy == remedy


def test_report_lists_durations_and_ignored_columns(import_file):
    import_file("a.csv", "tool,start_s,stop_s,visible,Comment\nHook,0,1,no,smoke\nHook,4,7,yes,")
    assert "Hook: 3.0 s present, 1.0 s absent, 4.0 s unreviewed." in import_file.report
    assert "Ignored the column 'Comment'." in import_file.report


@pytest.mark.parametrize("sample_rate", [0.25, 1, 5])
def test_single_row_labels_one_second(import_file, sample_rate):
    assert import_file("a.txt", "Frame\tHook\n100\t1", sample_rate) == {"Hook": [(100, 125, 1)]}


def test_video_column_splits_frame_table(import_file):
    assert import_file("a.csv", "Video,Frame,Hook\nplain.mp4,0,1\nother.mp4,25,0") == {"Hook": [(0, 25, 1)]}


def format_cvat(
    body, kind="rectangle", meta="<size>200</size><start_frame>0</start_frame><stop_frame>199</stop_frame>"
):
    labels = f"<labels><label><name>Hook</name><type>{kind}</type></label></labels>"
    return f"<annotations><meta><task>{meta}{labels}</task></meta>{body}</annotations>"


def format_box(frame, outside=0, keyframe=1, **attributes):
    attributes_xml = "".join(f'<attribute name="{name}">{value}</attribute>' for name, value in attributes.items())
    return f'<box frame="{frame}" outside="{outside}" keyframe="{keyframe}">{attributes_xml}</box>'


def format_track(label, *boxes):
    return f'<track label="{label}">{"".join(boxes)}</track>'


def format_elan(*tiers):
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{n}" TIME_VALUE="{n}000"/>' for n in range(9))
    return f"<ANNOTATION_DOCUMENT><TIME_ORDER>{slots}</TIME_ORDER>{''.join(tiers)}</ANNOTATION_DOCUMENT>"


def format_tier(name, *annotations, parent=None):
    """Each annotation is (start, stop, value) or, in a dependent tier, (parent's start, value)."""
    body = ""
    for *times, value in annotations:
        text = f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE>"
        id_attribute = f'ANNOTATION_ID="{name}{times[0]}"'
        if len(times) == 2:
            slots = f'TIME_SLOT_REF1="t{times[0]}" TIME_SLOT_REF2="t{times[1]}"'
            body += (
                f"<ANNOTATION><ALIGNABLE_ANNOTATION {id_attribute} {slots}>{text}</ALIGNABLE_ANNOTATION></ANNOTATION>"
            )
        else:
            link = f'ANNOTATION_REF="{parent}{times[0]}"'
            body += f"<ANNOTATION><REF_ANNOTATION {id_attribute} {link}>{text}</REF_ANNOTATION></ANNOTATION>"
    parent_link = f'PARENT_REF="{parent}"' if parent else ""
    return f'<TIER TIER_ID="{name}" {parent_link}>{body}</TIER>'


def format_label_studio(controls, *results):
    config = f'<View>{controls}<Video name="v" frameRate="25"/></View>'
    return json.dumps([{"data": {}, "project": {"label_config": config}, "annotations": [{"result": results}]}])


def format_timeline(name, value, alias):
    return f'<TimelineLabels name="{name}"><Label value="{value}" alias="{alias}"/></TimelineLabels>'


def create_region(control, label, start, end):
    value = {"ranges": [{"start": start, "end": end}], "timelinelabels": [label]}
    return {"id": f"r{start}", "from_name": control, "type": "timelinelabels", "value": value}


def create_choice(region_id, control, answer):
    return {"id": region_id, "from_name": control, "type": "choices", "value": {"choices": [answer]}}


def format_cvat_images(*names):
    tagged_image = f'<image id="{len(names) - 1}" name="{names[-1]}"><tag label="Hook"/></image>'
    return format_cvat(
        "".join(f'<image id="{n}" name="{name}"/>' for n, name in enumerate(names[:-1])) + tagged_image, "tag"
    )


TWO_TIMELINES_XML = format_timeline("left", "Grasper", "1") + format_timeline("right", "Hook", "1")
SINGLE_JOB_XML = "<stop_frame>199</stop_frame><segments><segment><start>50</start><stop>149</stop></segment></segments>"
BORIS_HEADER = "Time,Subject,Behavior,Modifier #1,Status\n"
ATTRIBUTE_CASES = {
    "no status yet.csv": ("tool,start_s,stop_s,status\nHook,4,8,", {}),
    "checkbox.xml": (
        format_cvat(format_track("Hook", format_box(0, visible="false"), format_box(100, visible="true"))),
        HOOK_LABELS,
    ),
    "select.xml": (
        format_cvat(
            format_track("Item", format_box(0, kind="Grasper"), format_box(50, 1), format_box(100, kind="Hook"))
        ),
        HOOK_AND_GRASPER_LABELS,
    ),
    "job.xml": (
        format_cvat(format_track("Hook", format_box(100), format_box(125, 1)), meta=SINGLE_JOB_XML),
        {"Hook": [(50, 100, 0), (100, 125, 1), (125, 150, 0)]},
    ),
    "deleted.xml": (
        format_cvat(
            format_track("Hook", format_box(0), format_box(1, keyframe=0), format_box(5, keyframe=0), format_box(6, 1))
        ),
        {"Hook": [(0, 2, 1), (5, 6, 1), (6, 200, 0)]},
    ),
    "some tags lost.xml": (
        format_cvat(format_track("Grasper", format_box(0), format_box(50, 1)), "tag"),
        {"Grasper": HOOK_AND_GRASPER_LABELS["Grasper"]},
    ),
    "dependent.eaf": (
        format_elan(
            format_tier("Use", (0, 2, ""), (4, 8, "")), format_tier("What", (0, "Grasper"), (4, "Hook"), parent="Use")
        ),
        HOOK_AND_GRASPER_LABELS,
    ),
    "ticks.eaf": (
        format_elan(
            format_tier("Seen", (0, 4, ""), (4, 8, "")), format_tier("Hook", (0, "no"), (4, "yes"), parent="Seen")
        ),
        HOOK_LABELS,
    ),
    "unsure.eaf": (
        format_elan(format_tier("Hook", (0, 1, "absent"), (1, 2, "?"), (4, 8, ""))),
        {"Hook": [(0, 25, 0), (50, 100, 0), (100, 200, 1)]},
    ),
    "unnamed.eaf": (format_elan(format_tier("Right", (0, 4, ""), (4, 8, "Hook"))), {"Hook": [(100, 200, 1)]}),
    "empty tier.eaf": (format_elan(format_tier("Grasper"), format_tier("Hook", (4, 8, ""))), HOOK_LABELS),
    "within.eaf": (
        format_elan(format_tier("Phase", (2, 6, "")), format_tier("Hook", (4, 6, ""), parent="Phase")),
        {"Hook": [(50, 100, 0), (100, 150, 1)]},
    ),
    "controls.json": (
        format_label_studio(
            TWO_TIMELINES_XML, create_region("left", "1", 1, 50), create_region("right", "1", 101, 200)
        ),
        HOOK_AND_GRASPER_LABELS,
    ),
    "unused.json": (format_label_studio(TWO_TIMELINES_XML, create_region("right", "1", 101, 200)), HOOK_LABELS),
    "choices.json": (
        format_label_studio(
            format_timeline("t", "Thing", "th") + '<Choices name="which"><Choice value="Hook" alias="h"/></Choices>',
            *(create_region("t", "th", 101, 200), create_choice("r101", "which", "h")),
        ),
        HOOK_LABELS,
    ),
    "overlapping.csv": (
        BORIS_HEADER + "0,,Use,Grasper,START\n1,,Use,Hook,START\n2,,Use,Hook,STOP\n8,,Use,Grasper,STOP",
        {"Grasper": [(0, 200, 1)], "Hook": [(0, 25, 0), (25, 50, 1), (50, 200, 0)]},
    ),
    "subject.csv": (BORIS_HEADER + "4,Hook,visible,None,START\n8,Hook,visible,None,STOP", HOOK_LABELS),
}


@pytest.mark.parametrize("name", ATTRIBUTE_CASES)
def test_attributes_and_reviewed_range_determine_labels(import_file, name):
    text, expected = ATTRIBUTE_CASES[name]
    assert import_file(name, text) == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["1.png", "2.png", "4.png"], [(0, 50, 0), (75, 100, 1)]),
        (["frame_000000.jpg", "frame_000025.jpg"], [(0, 25, 0), (25, 50, 1)]),
    ],
)
def test_cvat_images_are_mapped_by_file_name_number(import_file, names, expected):
    assert import_file("a.xml", format_cvat_images(*names), fps=1) == {"Hook": expected}


AMBIGUOUS_FIELD_CASES = {
    "Zustand": ("a.csv", "tool,start_s,stop_s,Zustand\nHook,4,8,weg"),
    "status": ("a.csv", "tool,start_s,stop_s,status\nHook,4,8,0"),
    "note": ("a.csv", "tool,start_s,stop_s,note\nHook,4,8,absent"),
    "quality": ("a.csv", "Frame,Hook,quality\n100,1,guessed"),
    "reviewed": ("a.csv", "Frame,Hook,reviewed\n100,1,0"),
    "smoke": ("a.xml", format_cvat(format_track("Hook", format_box(100, smoke="absent")))),
    "value": ("a.eaf", format_elan(format_tier("Hook", (4, 8, "in the trocar")))),
    "Sight": (
        "a.eaf",
        format_elan(format_tier("Hook", (4, 8, "")), format_tier("Sight", (5, 6, "lost"), parent="Hook")),
    ),
    "Modifier #1": ("a.csv", BORIS_HEADER + "4,,Hook,gone,START\n8,,Hook,gone,STOP"),
    "done": (
        "a.json",
        format_label_studio(
            TWO_TIMELINES_XML, create_region("right", "1", 101, 200), create_choice("x", "done", "half")
        ),
    ),
}


@pytest.mark.parametrize("field", AMBIGUOUS_FIELD_CASES)
def test_ambiguous_field_is_rejected_unless_ignored(import_file, field):
    with pytest.raises(ZibnetError, match=repr(field)) as error:
        import_file(*AMBIGUOUS_FIELD_CASES[field])
    assert (error.value.field, error.value.remedy) == (field, Remedy.IGNORE_FIELD)
    labels = import_file(*AMBIGUOUS_FIELD_CASES[field], ignore=[field])
    assert (list(labels), labels["Hook"][-1][::2]) == (["Hook"], (100, 1))
    assert repr(field) in import_file.report


def test_label_missing_from_config_is_rejected(import_file):
    with pytest.raises(ZibnetError, match="'hk' is not in the labeling config"):
        import_file("a.json", format_label_studio(format_timeline("t", "Hook", "h"), create_region("t", "hk", 1, 5)))
