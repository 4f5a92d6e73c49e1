"""The experiments behind the headline claims, repeated at multiples of the training budget."""

from collections.abc import Iterator

from mfop.flow.setups import ENCODED, PRODUCT
from mfop.nets.operators import PAPER_ARCHITECTURES
from mfop.papers.flow.setups import (
    BEST_LOW_FIDELITY,
    DEFAULT_SEED_COUNT,
    HEADLINE_SEED_COUNT,
    Setup,
)
from mfop.study import Experiment
from mfop.study.rows import Row, create_grid_row

BUDGET_LABELS = {0.25: "¼×", 1: "1×", 4: "4×", 16: "16×", 64: "64×"}  # by budget factor
METHOD_LABELS = {
    "dot": "Dot product",
    "product": "Product merge",
    "subsampled": "No encoding",
    "encoded": "PE(t)",
    "low-only": "Coarse data only",
    "fine-tuning": "Fine-tuning",
    "augmentation": "Lu's augmentation",
    "fine-tuning-equal-epochs": "Fine-tuning, equal epochs",
    "augmentation-equal-epochs": "Lu's, equal epochs",
    "uniform-60": "Uniform, 60 cases",
    "guided-60": "Guided, 60 cases",
}
# The largest budgets are too expensive to run for every method.
_METHODS_AT_64X = ("encoded", "low-only", "fine-tuning", "uniform-60", "guided-60")
_METHODS_BY_FACTOR: dict[float, tuple[str, ...]] = {
    16: ("product", "subsampled", "augmentation", *_METHODS_AT_64X),
    64: _METHODS_AT_64X,
}


def build_budget_grid(setup: Setup) -> Iterator[Row]:
    """Every method at each budget factor, or once with the paper's protocol."""
    if not setup.is_paper_protocol:
        for factor in BUDGET_LABELS:
            yield from build_budget_rows(setup, factor).values()
        return
    for method, experiment in _create_experiments(setup).items():
        yield create_grid_row(
            METHOD_LABELS[method],
            "Paper's protocol",
            experiment,
            seeds=HEADLINE_SEED_COUNT,
            key=f"{method}/paper",
        )


def build_budget_rows(setup: Setup, factor: float) -> dict[str, Row]:
    """The rows at one of the factors in `BUDGET_LABELS`, by the keys of `METHOD_LABELS`."""
    methods = _METHODS_BY_FACTOR.get(factor, tuple(METHOD_LABELS))
    seed_count = 1 if factor == 64 else HEADLINE_SEED_COUNT
    rows = {}
    for method, experiment in _create_experiments(setup.scale_budget(factor)).items():
        if method in methods:
            rows[method] = create_grid_row(
                METHOD_LABELS[method],
                BUDGET_LABELS[factor],
                experiment,
                seeds=min(seed_count, DEFAULT_SEED_COUNT) if method == "low-only" else seed_count,
                key=f"{method}/{factor:g}x",
            )
    return rows


def _create_experiments(setup: Setup) -> dict[str, Experiment]:
    low = BEST_LOW_FIDELITY
    fixed_sites = setup.create_subsampling()
    # With the paper's protocol, a run on all sites costs 64 times as much.
    merge_sites = fixed_sites if setup.is_paper_protocol else None
    return {
        "dot": setup.create_single_fidelity(PAPER_ARCHITECTURES["dot"], merge_sites),
        "product": setup.create_single_fidelity(PRODUCT, merge_sites),
        "subsampled": setup.create_single_fidelity(PRODUCT, fixed_sites),
        "encoded": setup.create_single_fidelity(ENCODED, fixed_sites),
        "low-only": setup.create_single_fidelity(ENCODED, fixed_sites, low=low),
        "fine-tuning": setup.create_two_phase(low),
        "augmentation": setup.create_two_phase(low, "augmentation"),
        "fine-tuning-equal-epochs": setup.create_two_phase(low, equal_epochs=True),
        "augmentation-equal-epochs": setup.create_two_phase(low, "augmentation", equal_epochs=True),
        "uniform-60": setup.create_two_phase(low, high_case_count=60),
        "guided-60": setup.create_two_phase(low, high_case_count=60, guide="time-derivative"),
    }
