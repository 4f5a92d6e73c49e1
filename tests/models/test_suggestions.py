"""The arguments and the result that every `suggest_runs` shares."""

import pytest

from mfop.models.suggestions import (
    SuggestedRun,
    create_suggestion_table,
    validate_suggestion_arguments,
)


def test_only_the_finest_level_is_offered_without_costs():
    assert validate_suggestion_arguments(5, 3, 2, None) == {2: 1.0}
    assert validate_suggestion_arguments(5, 2, 2, [1, 10]) == {0: 1.0, 1: 10.0}


@pytest.mark.parametrize(
    ("run_count", "fidelity_costs", "message"),
    [
        (0, None, "run_count must be a whole number"),
        (6, None, "at most the number of candidates, 5"),
        (1, [1], "each of the model's 2 fidelity levels"),
        (1, [0, 1], "above zero"),
        (1, [1, float("nan")], "missing or infinite"),
    ],
)
def test_invalid_argument_is_named(run_count, fidelity_costs, message):
    with pytest.raises(ValueError, match=message):
        validate_suggestion_arguments(5, 2, run_count, fidelity_costs)


def test_table_has_one_row_for_each_run():
    table = create_suggestion_table([SuggestedRun(4, 0, 0.5), SuggestedRun(2, 1, 0.25)])
    assert table.to_dict("list") == {
        "candidate_index": [4, 2],
        "fidelity_level": [0, 1],
        "expected_gain": [0.5, 0.25],
    }
