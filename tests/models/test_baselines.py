"""The baseline that ignores its input."""

import numpy as np

from mfop import Fields
from mfop.models.baselines import Baseline


def test_mean_rule_predicts_the_mean_case_for_every_input():
    generator = np.random.default_rng(0)
    axes = {"x": np.linspace(0, 1, 8)}
    values = generator.normal(size=(5, 8))
    model = Baseline(Fields(generator.uniform(size=(5, 2)), values, axes=axes), rule="mean")
    predicted = model.predict([[0.4, 0.4], [0.6, 0.5]], axes=axes)
    np.testing.assert_allclose(predicted, [values.mean(axis=0)] * 2, atol=1e-6)
