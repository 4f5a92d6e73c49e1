"""The split into training and held-out cases."""

import numpy as np
from models.blend.problems import create_fronts

from mfop import Fields
from mfop.models.blend.cases import CaseSplit


def test_no_fidelity_trains_on_the_inputs_of_a_held_out_case():
    high = create_fronts(30, 8, 0)
    low = Fields(np.vstack([high.inputs.astype("f4")] * 2), np.zeros((60, 9, 8)), axes=high.axes)
    cases = CaseSplit([low, high], np.random.default_rng(0))
    assert len(cases.held_out_indices) == 3 and [
        len(indices) for indices in cases.training_indices
    ] == [54, 27]
    assert not np.isin(cases.training_indices[0] % 30, cases.held_out_indices).any()


def test_a_short_budget_solves_over_fewer_cases_and_trains_on_all():
    cases = CaseSplit([create_fronts(3000, 2, 0, times=1)], np.random.default_rng(0), seconds=2.5)
    assert len(cases.inputs) == 1000 and len(cases.training_indices[0]) == 2980
