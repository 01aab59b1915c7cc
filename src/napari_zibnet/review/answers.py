"""The labels that count as answers to a spot check."""

from collections.abc import Sequence

import numpy as np

from ..project.spot_checks import SpotCheckRecord
from ..project.store import Store
from ..tracks.labels import LabelTrack
from ..tracks.spans import UNREVIEWED
from ..tracks.timebase import Timebase


def get_answers(project: Store, check: SpotCheckRecord, tracks: Sequence[LabelTrack], timebase: Timebase) -> np.ndarray:
    """Return the (check frames, tracks) states: PRESENT, ABSENT, or UNREVIEWED for an unanswered frame.

    A span confirmation copies the draft without asking about each frame, so it is no evidence about the draft.
    Checks from project format 2 could be answered by confirming single samples, and those answers still count.
    """
    frames = check.frames
    is_format_2 = any(draft.all_states is None for draft in check.drafts.values())
    origins_by_id = project.history.get_origins(tracks)
    answer_origins = [origin_id for origin_id, origin in origins_by_id.items() if not origin.is_span_confirmation]
    answers = np.full((len(frames), len(tracks)), UNREVIEWED, np.int8)
    for column, track in enumerate(tracks):
        origins = track.origins.get_values_at(frames)
        is_answered = np.isin(origins, answer_origins)
        if is_format_2:
            origin_ids, counts = np.unique(track.origins.get_values_at(timebase.sample_frames), return_counts=True)
            is_answered |= np.isin(origins, origin_ids[counts == 1])
        answers[is_answered, column] = track.states.get_values_at(frames[is_answered])
    return answers
