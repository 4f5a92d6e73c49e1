"""The index of the flow paper's tables of experiments, with the tables that we add."""

from collections.abc import Iterable, Iterator

from mfop.papers.flow import beyond, budgets, multi_fidelity, published, single_fidelity
from mfop.papers.flow.setups import Setup
from mfop.papers.flow.trials import BaselineExperiment
from mfop.study import Row


def build_tables(profile: str) -> dict[str, list[Row]]:
    """Tables by name. A name that ends in "-grid" holds more than its chapter's main comparison."""
    setup = Setup.from_profile(profile)
    harder = Setup.from_profile(profile, harder=True)
    tables: dict[str, Iterable[Row]] = {
        "baselines": _build_baseline_rows(setup),
        "merge": single_fidelity.build_merge_rows(setup),
        "merge-recipes": single_fidelity.build_recipe_rows(setup),
        "merge-recipes-grid": single_fidelity.build_paper_recipe_rows(setup),
        "merge-sizes": single_fidelity.build_width_rows(setup),
        "full-grid": single_fidelity.build_full_grid_rows(setup),
        "subsampling": single_fidelity.build_subsampling_rows(setup),
        "precision": single_fidelity.build_precision_rows(setup),
        "precision-grid": single_fidelity.build_precision_grid(setup),
        "subsampling-cost": single_fidelity.build_epoch_cost_rows(setup),
        "encoding": single_fidelity.build_encoding_rows(setup),
        "encoding-grid": single_fidelity.build_encoding_grid(setup),
        "transfer": multi_fidelity.build_transfer_rows(setup, published.TRANSFER_ERRORS),
        "transfer-grid": multi_fidelity.build_transfer_grid(setup, published.TRANSFER_ERRORS),
        "transfer-rates-grid": multi_fidelity.build_learning_rate_grid(setup),
        "scarce-grid": multi_fidelity.build_scarce_data_grid(setup),
        "guided": multi_fidelity.build_guided_rows(setup, published.GUIDED_ERRORS),
        "guided-grid": multi_fidelity.build_guided_grid(setup, published.GUIDED_ERRORS),
        "ratio-grid": multi_fidelity.build_guided_ratio_grid(setup),
        "budgets-grid": budgets.build_budget_grid(setup),
        "harder-baselines": _build_baseline_rows(harder),
        "harder": multi_fidelity.build_transfer_rows(harder, published.HARDER_TRANSFER_ERRORS),
        "harder-grid": multi_fidelity.build_transfer_grid(harder, published.HARDER_TRANSFER_ERRORS),
        "harder-guided": multi_fidelity.build_guided_rows(harder, published.HARDER_GUIDED_ERRORS),
        "harder-guided-grid": multi_fidelity.build_guided_grid(
            harder, published.HARDER_GUIDED_ERRORS
        ),
        "beyond": beyond.build_comparison_rows(profile),
        "beyond-ablation": beyond.build_ablation_rows(profile),
        "beyond-problems": beyond.build_problem_rows(profile),
    }
    return {name: list(rows) for name, rows in tables.items()}


def _build_baseline_rows(setup: Setup) -> Iterator[Row]:
    flow = setup.flow
    interpolation = BaselineExperiment(flow, "interpolation", flow.high_cases)
    two_level = BaselineExperiment(flow, "interpolation", flow.high_cases, low=flow.resolution // 2)
    yield Row("Zero", BaselineExperiment(flow, "zero", flow.high_cases), seeds=1, key="zero")
    yield Row("Mean case", BaselineExperiment(flow, "mean", flow.high_cases), seeds=1, key="mean")
    yield Row(
        "Nearest case", BaselineExperiment(flow, "nearest", flow.high_cases), seeds=1, key="nearest"
    )
    yield Row("Interpolation", interpolation, seeds=1, key="interpolation")
    yield Row("Two-level interpolation", two_level, seeds=1, key="two-level")
