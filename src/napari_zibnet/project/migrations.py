"""Migrations from each database format to the next. The caller runs each in one transaction."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import numpy as np

from ..tracks.privacy import THUMBNAILS_PER_SECOND, expand_to_thumbnails, get_bracketed_spans
from ..tracks.spans import Spans
from ..tracks.timebase import Timebase
from ..tracks.tools import DEFAULT_TOOLS, to_name_key
from ..video.names import is_derived_from_path
from ..video.recording import join_frame_edges
from .codec import pack_spans, unpack_deltas
from .schema import FORMAT_2_TABLES_SQL, FORMAT_3_CHANGES_SQL, INSERT_FLAGS_TRACK_SQL, split_statements

_FORMAT_2_PAGE_SIZE = 12
_FORMAT_1_TABLES = ("settings", "tools", "videos", "parts", "edits", "changes", "origins", "labels", "models")
_COPY_FORMAT_1_SQL = """
INSERT INTO tracks (id, track_group, name, colour, definition, retired, position)
    SELECT id, (SELECT id FROM groups WHERE kind = 'tools'), name, colour, definition, retired, position FROM old_tools;
INSERT INTO videos (id, uid, name, fingerprint, frames, samples, seconds, height, width)
    SELECT id, fingerprint, name, fingerprint, frames, samples, seconds, height, width FROM old_videos;
INSERT INTO parts (video, position, fingerprint, path, relative_path, clock)
    SELECT video, position, fingerprint, path, relative_path, clock FROM old_parts;
INSERT INTO edits (id, layer, annotator, session, time, description, state, state_time)
    SELECT id, 1, annotator, session, time, description, state, state_time FROM old_edits;
INSERT INTO changes (edit, layer, video, track, start, stop, before, after)
    SELECT edit, 1, video, tool, start, stop, before, after FROM old_changes;
INSERT INTO origins (id, edit, source, annotator) SELECT id, edit, source, annotator FROM old_origins;
INSERT INTO labels (video, layer, track, start, stop, present, origin)
    SELECT video, 1, tool, start, stop, present, origin FROM old_labels;
INSERT INTO models (version, uid, kind, time, base, origins_so_far)
    SELECT version, uid, kind, time, base, (
        SELECT coalesce(max(origins.id), 0) FROM origins JOIN edits ON edits.id = edit WHERE edits.time <= old.time
    ) FROM old_models AS old
"""


def _migrate_to_format_2(connection: Connection) -> None:
    for index in ("edits_by_state", "changes_by_video"):
        connection.execute(f"DROP INDEX {index}")
    for table in _FORMAT_1_TABLES:
        connection.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    for statement in split_statements(FORMAT_2_TABLES_SQL) + split_statements(_COPY_FORMAT_1_SQL):
        connection.execute(statement)
    settings = {key: json.loads(value) for key, value in connection.execute("SELECT key, value FROM old_settings")}
    sample_rate = settings["sample_rate"]
    query = "INSERT INTO project (id, sample_rate, active_model) VALUES (1, ?, ?)"
    connection.execute(query, (sample_rate, settings.get("active_model")))
    _copy_view_states(connection, settings)
    versions = connection.execute("SELECT version, outputs, rules, report, trained_on, label_digests FROM old_models")
    for version, outputs, rules, report, trained_on, digests in versions.fetchall():
        _copy_outputs(connection, version, json.loads(outputs))
        _copy_rules(connection, version, json.loads(rules), sample_rate)
        _copy_training_record(connection, version, json.loads(trained_on), json.loads(digests))
        if report:
            connection.execute("UPDATE models SET report = ? WHERE version = ?", (_upgrade_report(report), version))
    track_ids = dict(connection.execute("SELECT name, id FROM tracks"))
    roles_by_key = {to_name_key(role): role for role in DEFAULT_TOOLS}
    roles = [(role, track_id) for name, track_id in track_ids.items() if (role := roles_by_key.get(to_name_key(name)))]
    connection.executemany("UPDATE tracks SET role = ? WHERE id = ?", roles)
    connection.execute(INSERT_FLAGS_TRACK_SQL)
    for table in _FORMAT_1_TABLES:
        connection.execute(f"DROP TABLE old_{table}")


def _copy_view_states(connection: Connection, settings: dict[str, Any]) -> None:
    """Copy the settings "place:ANNOTATOR:VIDEO", then "place:ANNOTATOR", which is the latest and needs the last id."""
    track_ids = [row[0] for row in connection.execute("SELECT id FROM tracks WHERE NOT retired ORDER BY position")]
    states = {key.removeprefix("place:"): state for key, state in settings.items() if key.startswith("place:")}
    for key, state in sorted(states.items(), key=lambda item: not item[0].endswith(f":{item[1]['video']}")):
        annotator, track_id = key.removesuffix(f":{state['video']}"), track_ids[min(state["tool"], len(track_ids) - 1)]
        connection.execute(
            "INSERT OR REPLACE INTO places (annotator, video, frame, track, view_start, view_stop) "
            "SELECT ?, id, ?, ?, ?, ? FROM videos WHERE id = ?",
            (annotator, state["frame"], track_id, *state.get("view", (None, None)), state["video"]),
        )


def _copy_outputs(connection: Connection, version: int, outputs: dict[str, int | None]) -> None:
    """Bind each output to its track id. Format 1 matched tools added after the version by name, on each use."""
    tools = connection.execute("SELECT id, name FROM tracks").fetchall()
    unbound_track_ids = {to_name_key(name): track_id for track_id, name in tools if track_id not in outputs.values()}
    for position, (name, track_id) in enumerate(outputs.items()):
        connection.execute(
            "INSERT INTO outputs (version, position, id, name, track) VALUES (?, ?, ?, ?, ?)",
            (version, position, name, name, track_id or unbound_track_ids.pop(to_name_key(name), None)),
        )


def _copy_rules(connection: Connection, version: int, rules: dict[str, Any], sample_rate: float) -> None:
    """Copy the smoothing rules, converting samples to seconds so that the predictions do not change."""
    query = "INSERT INTO rules (version, track, reach, high, low, shortest) VALUES (?, ?, ?, ?, ?, ?)"
    for track_id, rule in rules.items():
        radius_seconds, min_seconds = (rule["radius"] + 1) / sample_rate, rule["shortest"] / sample_rate
        connection.execute(query, (version, int(track_id), radius_seconds, rule["high"], rule["low"], min_seconds))


def _copy_training_record(
    connection: Connection, version: int, samples: dict[str, Any], digests: dict[str, str]
) -> None:
    connection.executemany(
        "INSERT INTO trained_samples (version, video, spans) VALUES (?, ?, ?)",
        ((version, int(video_id), pack_spans(Spans.union(spans))) for video_id, spans in samples.items()),
    )
    connection.executemany(
        "INSERT INTO trained_labels (version, track, digest) VALUES (?, ?, ?)",
        ((version, int(track_id), digest) for track_id, digest in digests.items()),
    )


def _upgrade_report(report_json: str) -> str:
    report = json.loads(report_json)
    basis = "videos" if report.pop("by_video") else "blocks"
    # These lines name videos, whose removal would then leave their names in the database.
    advice = [line for line in report["advice"] if not line.startswith("Left out ")]
    return json.dumps(report | {"basis": basis, "advice": advice, "changes": None})


def _migrate_to_format_3(connection: Connection) -> None:
    for statement in split_statements(FORMAT_3_CHANGES_SQL):
        connection.execute(statement)
    # Format 2 recorded a confirmed span only in its edit's description.
    connection.execute(
        "UPDATE origins SET is_span_confirmation = 1 WHERE source IN ('confirmed', 'adjudicated') AND edit IN "
        "(SELECT id FROM edits WHERE description GLOB '* confirmed, *')"
    )
    (sample_rate,) = connection.execute("SELECT sample_rate FROM project").fetchone()
    for video_id, name in connection.execute("SELECT id, name FROM videos").fetchall():
        query = "SELECT path, clock FROM parts WHERE video = ? ORDER BY position"
        parts = connection.execute(query, (video_id,)).fetchall()
        # Format 2 did not record who named a video, so any name that its path could have produced counts as derived.
        names = (name, re.sub(r" \(\d+\)$", "", name))
        paths = [Path(os.fsdecode(path).replace("\\", "/")) for path, _ in parts]
        is_name_chosen = not any(is_derived_from_path(candidate, path) for candidate in names for path in paths)
        connection.execute("UPDATE videos SET is_name_chosen = ? WHERE id = ?", (is_name_chosen, video_id))
        if sample_rate >= THUMBNAILS_PER_SECOND:
            timebase = Timebase(join_frame_edges([unpack_deltas(timestamps) for _, timestamps in parts]), sample_rate)
            _migrate_privacy_reviews(connection, video_id, timebase)


def _migrate_privacy_reviews(connection: Connection, video_id: int, timebase: Timebase) -> None:
    """Turn the labels that provably came from a confirmed privacy page into approvals.

    Only a page limited to the out-of-body track could confirm it as absent. Other pages of that kind had at most
    `_FORMAT_2_PAGE_SIZE` tiles, so a larger one, or one with all of the video's samples, was a privacy page.
    """
    labels = connection.execute(
        "SELECT labels.layer, start, stop, present, source, edit, description FROM labels "
        "JOIN origins ON origins.id = origin JOIN edits ON edits.id = edit "
        "WHERE video = ? AND labels.layer != 2 AND track IN "
        "(SELECT tracks.id FROM tracks JOIN groups ON groups.id = track_group WHERE kind = 'out-of-body')",
        (video_id,),
    ).fetchall()
    samples, sample_count = np.unique(timebase.sample_frames), int(timebase.has_frames.sum())
    edit_ids = np.zeros(len(samples), int)
    for layer, start, stop, is_present, source, edit_id, description in labels:
        match = re.fullmatch(r"(\d+) pictures confirmed", description)
        is_privacy_page = match and (int(match[1]) > _FORMAT_2_PAGE_SIZE or int(match[1]) == sample_count)
        if is_privacy_page and (layer, source, is_present) == (1, "confirmed", 0):
            edit_ids[slice(*samples.searchsorted((start, stop)))] = edit_id
    out_of_body = Spans.union((start, stop) for _, start, stop, is_present, *_ in labels if is_present)
    approved = get_bracketed_spans(samples, edit_ids > 0).subtract(expand_to_thumbnails(out_of_body, samples))
    by_edit = Spans.from_steps(np.r_[samples, timebase.frame_count], edit_ids).intersect(approved)
    connection.executemany(
        "INSERT INTO approvals (video, start, stop, edit, source) VALUES (?, ?, ?, ?, 'review')",
        ((video_id, *row) for row in by_edit),
    )


# Keyed by the source format.
MIGRATIONS: dict[int, Callable[[Connection], None]] = {1: _migrate_to_format_2, 2: _migrate_to_format_3}
