"""The hold-outs as experiments: their isolation, their records, and their keys."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from mfop.models.table.mufinn import fit_mufinn
from mfop.papers.flame import campaign, claims, holdouts
from mfop.papers.flame.experiments import (
    DECAY_FACTORS,
    METHOD_LABELS,
    TUNED_DECAY_FACTORS,
    HoldOutExperiment,
    build_tables,
    create_experiment,
    get_budget_ladder,
    load_scores,
    load_validation_errors,
    run_holdout,
)
from mfop.papers.flame.holdouts import GEOMETRY, PUBLIC, SYNTHETIC, VELOCITY, load_folds
from mfop.plots import flame
from mfop.study import PROFILES, recorded
from mfop.study.rows import index_rows
from mfop.training.loop import Budget


@pytest.mark.parametrize("method", METHOD_LABELS)
@pytest.mark.parametrize("key", ["quiescent 3 and 10 bar", "V mixed", "hydrogen extrapolation"])
def test_predictions_depend_on_training_values_only(key, method):
    fold = load_folds(key)[0]
    experiment = HoldOutExperiment(key, method, steps=10)

    def predict_with_scaled_rows(row_mask, factor):
        y = np.where(row_mask[:, None], factor * fold.y, fold.y)
        return experiment.predict(replace(fold, y=y), seed=0).mean

    expected = experiment.predict(fold, seed=0).mean
    np.testing.assert_array_equal(predict_with_scaled_rows(fold.is_held_out, 9), expected)
    assert not np.allclose(predict_with_scaled_rows(~fold.is_held_out, 2), expected)


def test_each_hydrogen_case_is_a_fold_with_time_and_intensity_as_inputs():
    folds = load_folds("hydrogen extrapolation")
    for fold, case in zip(folds, ["V", "VI"], strict=True):
        inputs, repeats = campaign.measure_geometry((case,), seed=0)
        np.testing.assert_array_equal(fold.x, inputs[:, :2])
        np.testing.assert_array_equal(fold.y, repeats.mean(axis=0))
        assert set(fold.x[fold.is_held_out, 1]) == {2.0}


@pytest.mark.parametrize("added_noise", holdouts.NOISE_LEVELS[1:])
def test_added_noise_falls_with_the_radius_and_leaves_the_held_out_rows(added_noise):
    standardised_noise = []
    for case in campaign.TRACED_CASES:
        (original,) = load_folds(holdouts.format_noise_key(case, 0))
        (noisy,) = load_folds(holdouts.format_noise_key(case, added_noise))
        log_ratios = np.log(noisy.y / original.y)[:, 0]
        assert not log_ratios[noisy.is_held_out].any()
        expected_std = added_noise * noisy.x[0, 0] / noisy.x[:, 0]
        standardised_noise.append((log_ratios / expected_std)[~noisy.is_held_out])
    assert np.std(standardised_noise) == pytest.approx(1, abs=0.15)
    assert not np.allclose(standardised_noise[0], standardised_noise[1])


@pytest.mark.parametrize("key", holdouts.TREND_VARIANTS)
def test_a_trend_variant_has_the_rows_of_its_original_and_another_trend(key):
    original_folds = load_folds(holdouts.ORIGINAL_KEYS[key])
    for variant, original in zip(load_folds(key), original_folds, strict=True):
        np.testing.assert_array_equal(variant.y, original.y)
        np.testing.assert_array_equal(variant.is_held_out, original.is_held_out)
        assert not np.allclose(variant.compute_low_fidelity().y, original.compute_low_fidelity().y)


def test_the_trivial_baseline_is_the_geometric_mean_of_the_training_rows():
    (fold,) = load_folds("methane extrapolation")
    prediction = HoldOutExperiment("methane extrapolation", "mean").predict(fold, seed=0)
    expected = np.exp(np.log(fold.training_samples.y).mean(axis=0))
    np.testing.assert_allclose(prediction.mean, np.tile(expected, (len(fold.x), 1)))


def test_every_tested_claim_has_five_seeds_a_trivial_baseline_and_its_budget():
    for chapter in claims.GROUPS:
        for claim in claims.build_claims(chapter):
            if claim.verdict() == "cannot be tested":
                continue
            assert claim.effect().pairs == 5, claim.name
            assert len(claim.load_scores("trivial_baseline")) == 5, claim.name
            assert claim.conditions, claim.name
            if claim.is_headline and claim.assess_single_budget().verdict != "inconclusive":
                assert claim.conditions != claim.previous_budget.conditions, claim.name
    assert all(claim.is_own_question for claim in claims.build_claims("public_data"))


def test_validation_uses_only_the_noisy_training_rows():
    for key, validation_key in zip(holdouts.HEAVY_NOISE, holdouts.NOISE_VALIDATION, strict=True):
        (fold,) = load_folds(key)
        (validation_fold,) = load_folds(validation_key)
        np.testing.assert_array_equal(validation_fold.y, fold.training_samples.y)
        assert set(validation_fold.x[validation_fold.is_held_out, 1]) == {3.0}


@pytest.mark.parametrize("method", TUNED_DECAY_FACTORS)
def test_the_tuned_weight_decay_has_the_least_validation_error(method):
    assert TUNED_DECAY_FACTORS[method] == DECAY_FACTORS[np.argmin(load_validation_errors(method))]


@pytest.mark.parametrize("method", TUNED_DECAY_FACTORS)
def test_a_tuned_network_is_a_power_law_under_heavy_noise(method):
    expected = np.empty((len(holdouts.HEAVY_NOISE), 5))
    for (index, key), seed in product(enumerate(holdouts.HEAVY_NOISE), range(5)):
        (fold,) = load_folds(key, seed)
        basis = np.column_stack([np.ones(len(fold.x)), np.log(fold.x)])
        weights = np.linalg.lstsq(basis[~fold.is_held_out], np.log(fold.training_samples.y))[0]
        expected[index, seed] = np.abs(np.exp(basis @ weights) / fold.y - 1)[
            fold.is_held_out
        ].mean()
    for settings in get_budget_ladder(holdouts.HEAVY_NOISE):
        errors = load_scores(holdouts.HEAVY_NOISE, method, settings=settings)
        np.testing.assert_allclose(errors, expected, rtol=1e-2)


def test_a_method_does_not_beat_itself():
    runs = claims.PooledRuns(("V mixed",), "trend")
    assert claims.create_claim("tie", "", runs, runs).verdict() == "does not hold"


def test_a_large_decay_factor_shrinks_the_weights():
    x = np.linspace(0, 1, 9)[:, None]
    norms = []
    for decay_factor in (1, 10_000):
        model = fit_mufinn((x, np.sin(5 * x)), None, Budget(60), seed=0, decay_factor=decay_factor)
        norms.append(model.network.low.layers[1].weight.norm().item())
    assert norms[1] < 0.5 * norms[0]


def test_every_row_of_a_chapter_has_five_recorded_seeds():
    tables = build_tables("reference")
    for chapter in claims.GROUPS:
        for row in tables[chapter]:
            assert len(recorded(row.experiment)) == 5, row.key
    assert np.isfinite(load_scores([*GEOMETRY, *VELOCITY, *PUBLIC], "default")).all()


@pytest.mark.parametrize(
    "key",
    [
        "methane training",
        "methane case II",
        "methane case II, one regression",
        "methane extrapolation, per case",
        "II mixed",
        "V extrapolation, 30% noise",
    ],
)
def test_a_live_run_reproduces_its_record_and_keeps_its_predictions(key):
    result = run_holdout(key, "trend", "reference", seed=0)
    record = recorded(create_experiment(key, "trend"))[0]
    assert result.scores == pytest.approx(record.scores, rel=1e-4)
    (fold,) = result.folds
    (prediction,) = result.predictions
    np.testing.assert_allclose(prediction.mean, fold.compute_low_fidelity().y, rtol=1e-4)
    assert np.isnan(prediction.std).all()


@pytest.mark.parametrize("key", holdouts.PLOTTED_KEYS)
def test_a_figure_shows_the_first_seed_of_the_verdicts_runs(key, monkeypatch):
    monkeypatch.delattr("mfop.papers.flame.experiments.run")  # nothing may be trained
    result = run_holdout(key, "mufinn", "laptop", seed=0)
    errors = []
    for fold, prediction in zip(result.folds, result.predictions, strict=True):
        errors.append(np.abs(prediction.mean / fold.y - 1)[fold.is_scored])
    assert np.mean(errors) == pytest.approx(result.scores["error"], rel=1e-3)
    # L-BFGS amplifies the rounding differences between the torch versions of the two records.
    assert np.mean(errors) == pytest.approx(load_scores([key], "mufinn")[0, 0], abs=0.003)


def test_an_unknown_holdout_or_method_raises():
    with pytest.raises(ValueError, match="hold-out"):
        load_folds("propane")
    with pytest.raises(ValueError, match="method"):
        HoldOutExperiment("V mixed", "MuFiNNs").run(seed=0)


@pytest.mark.parametrize("key", ["methane case II", "quiescent 1 and 7 bar", "V mixed"])
def test_a_holdout_does_not_depend_on_the_text_of_its_key(key, monkeypatch):
    monkeypatch.setitem(SYNTHETIC, "renamed", SYNTHETIC[key])
    expected_scores = HoldOutExperiment(key, "trend").run(seed=0).scores
    assert HoldOutExperiment("renamed", "trend").run(seed=0).scores == expected_scores


def collect_results():
    """Everything that the tables and claims select or compute, without the display text."""
    results = {"summary": flame.summarize_records("all", GEOMETRY)}
    for profile in PROFILES:
        for table, rows in build_tables(profile).items():
            for key, row in index_rows(rows).items():
                results[profile, table, key] = replace(row, label="")
    for chapter in claims.GROUPS:
        for claim in claims.build_claims(chapter):
            results[claim.name] = (repr(claim), claim.effect(), claim.verdict())
    live_results = {("V mixed", "trend"): run_holdout("V mixed", "trend", "smoke", seed=0)}
    table = flame.create_score_table([flame.ScoreColumn("Mixed", "V mixed")], live_results)
    results["score table"] = table.data["Mixed"].tolist()
    return results


def test_rewording_every_label_changes_no_row_claim_or_verdict(monkeypatch):
    expected = collect_results()
    for method in METHOD_LABELS:
        monkeypatch.setitem(METHOD_LABELS, method, "Reworded")
    assert all(row.label.endswith("Reworded") for row in build_tables("smoke")["public_data"])
    assert collect_results() == expected
