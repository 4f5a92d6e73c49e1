"""Grouping cases that repeat one another."""

import numpy as np
import pytest

from mfop import Fields
from mfop.data.duplicates import find_duplicate_cases, group_duplicate_inputs
from mfop.models.blend.cases import CaseSplit
from mfop.reports.held_out import split_fields


def draw_inputs(shape, seed=0):
    return np.random.default_rng(seed).uniform(2, 7, shape)


def create_fields(inputs, source_inputs=None, bias=0.0):
    """Fields that were computed from `source_inputs`, which default to `inputs`."""
    values = (inputs if source_inputs is None else source_inputs)[:, :2] + bias
    return Fields(inputs, values, axes={"x": [0, 1]})


@pytest.mark.parametrize("shape", [(6, 2), (30, 3), (200, 2), (12, 40)])
@pytest.mark.parametrize("decimals", [(2,), (4,), (3, 4)])
def test_rounded_copies_share_a_group(shape, decimals):
    inputs = draw_inputs(shape)
    groups = group_duplicate_inputs(np.vstack([inputs, *map(inputs.round, decimals)]))
    original, *copies = groups.reshape(-1, len(inputs))
    assert (original == copies).all()
    assert len(set(original)) >= 0.9 * len(inputs)


@pytest.mark.parametrize(
    "inputs",
    [
        *(draw_inputs(shape) for shape in [(3, 1), (8, 1), (100, 1), (20, 2), (400, 2), (50, 30)]),
        np.geomspace(1, 1e4, 5)[:, None],
        np.array([[a, b] for a in range(3) for b in range(20)], float),
        np.array([[a, b] for a in (1, 10, 100, 1000) for b in range(4)], float),
        np.c_[np.arange(60) % 3, draw_inputs(60)],
        np.sin(draw_inputs((40, 1)) * np.linspace(0, 1, 30)),
    ],
)
def test_distinct_cases_stay_apart(inputs):
    assert len(set(group_duplicate_inputs(inputs))) == len(inputs)


def test_one_repeated_field_is_found_however_its_inputs_were_rounded():
    inputs = draw_inputs((20, 2))
    fields = create_fields(np.vstack([inputs, inputs[3].round()]), np.vstack([inputs, inputs[3]]))
    groups = find_duplicate_cases([fields]).groups
    assert groups[3] == groups[-1] and len(set(groups)) == 20


def test_a_plateau_of_equal_fields_is_not_a_set_of_duplicates():
    inputs = draw_inputs((20, 2))
    assert len(set(find_duplicate_cases([create_fields(inputs, inputs.clip(max=3))]).groups)) == 20


@pytest.mark.parametrize("seed", range(3))
def test_no_fidelity_trains_on_a_rounded_copy_of_a_held_out_case(seed):
    inputs = draw_inputs((15, 2), seed)
    high = create_fields(np.vstack([inputs, inputs.round(3)]))
    low = create_fields(np.vstack([inputs.round(2), draw_inputs((40, 2), 9)]), bias=1)
    cases = CaseSplit([low, high], np.random.default_rng(seed))
    splits = [
        (
            high[cases.held_out_indices],
            high[cases.training_indices[1]],
            low[cases.training_indices[0]],
        ),
        split_fields(high, low, [0, 1], seed),
        split_fields(high, low, [0], seed),
    ]
    for test, *remainders in splits:
        training_inputs = np.vstack([fields.inputs for fields in remainders])
        assert len(training_inputs) >= 60
        assert np.abs(test.inputs[:, None] - training_inputs).max(2).min() > 0.01


def test_kriging_and_validation_use_each_repeated_case_once():
    inputs = draw_inputs((12, 2))
    fields = create_fields(np.vstack([inputs, inputs.round(4)]), np.vstack([inputs, inputs]))
    expected, actual = (
        CaseSplit([data], np.random.default_rng(0)) for data in (fields[:12], fields)
    )
    np.testing.assert_array_equal(actual.inputs, expected.inputs)
    np.testing.assert_array_equal(actual.held_out_indices, expected.held_out_indices)
