from collections import Counter

import numpy as np
import pytest
from helpers import DATA_DIRECTORY, needs_data
from hypothesis import given
from hypothesis import strategies as st

from napari_zibnet import stats
from napari_zibnet.tracks.imbalance import compute_imbalance, find_unique_rows
from napari_zibnet.tracks.stratification import (
    StratificationStrategy,
    append_no_tool_column,
    compute_output_weights,
    select_stratified_states,
    stratify,
)
from napari_zibnet.workflows.statistics import gather_states

state_arrays = st.lists(st.tuples(*[st.integers(-1, 1)] * 3), min_size=1, max_size=80).map(np.array)


@given(state_arrays, st.integers(1, 5))
def test_at_most_psi_samples_are_selected_per_label_set(states, psi):
    selected_counts = Counter(map(tuple, select_stratified_states(states, StratificationStrategy.LABEL_SET, psi)))
    assert selected_counts == {
        row: min(count, psi) for row, count in Counter(map(tuple, states)).items() if row != (-1, -1, -1)
    }


def test_tool_balancing_undersamples_each_class_to_the_rarest():
    states = np.repeat([[1, 0], [0, 1], [0, 0]], [50, 4, 9], axis=0)
    selected = select_stratified_states(states, StratificationStrategy.TOOL_BALANCED, 300)
    assert Counter(map(tuple, selected)) == {(1, 0): 4, (0, 1): 4, (0, 0): 4}
    assert len(stratify(states, StratificationStrategy.NONE, 1, np.zeros(63))) == 63


def test_label_sets_stay_distinct_with_many_tools():
    assert len(find_unique_rows(np.eye(64, dtype=np.int8))[0]) == 64


def test_no_tool_target_is_unreviewed_unless_the_labels_determine_it():
    assert append_no_tool_column(np.array([[0, 0], [1, -1], [0, -1]]))[:, -1].tolist() == [1, 0, -1]


def test_weights_are_inverse_frequencies_with_mean_one():
    assert compute_output_weights(np.array([[1, 1], [1, 0], [1, -1]])) == pytest.approx([0.5, 1.5])


def test_imbalance_excludes_partly_reviewed_samples_and_absent_tools():
    result = compute_imbalance(np.array([[1, 1, 0], [1, 0, 0], [1, -1, 1]]), ["A", "B", "C"])
    assert (result.samples, result.irlbl, result.mean_ir) == (2, {"A": 1, "B": 2, "C": None}, 1.5)


@needs_data
@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("train", [1.28, 22.25, 1.00, 34.37, 16.09, 14.82, 9.39, 1.26, 0.18, 14.17, 0.83]),
        ("test", [1.13, 20.76, 1.00, 47.17, 23.66, 46.88, 15.43, 1.23, 0.17, 22.29, 0.85]),
    ],
)
def test_imbalance_metrics_match_the_published_tables(split, expected):
    result = stats(DATA_DIRECTORY / "m2cai16-labels" / split)
    values = [*result.irlbl.values(), result.cardinality, result.density, result.mean_ir, result.cvir]
    assert [int(value * 100) / 100 for value in values] == expected


@needs_data
def test_psi_300_selects_the_published_sample_count():
    states = gather_states([DATA_DIRECTORY / "m2cai16-labels" / "train"])[1]
    assert len(select_stratified_states(states, StratificationStrategy.LABEL_SET, 300)) == 3997
