"""The rows of the paper's Tables 4 to 7 and Fig. 11: transfer and guided sampling."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from mfop.flow.setups import ENCODED
from mfop.models.transfer import TRANSFERS, Transfer
from mfop.papers.flow.published import LOW_CASE_COUNTS, GuidedErrors, TransferErrors
from mfop.papers.flow.setups import (
    BEST_LOW_FIDELITY,
    DEFAULT_SEED_COUNT,
    HEADLINE_SEED_COUNT,
    LowFidelity,
    Setup,
)
from mfop.study.rows import Row, create_grid_row

TRANSFER_LABELS = {
    "fine-tuning": "Fine-tuning",
    "full-tuning": "Full tuning",
    "linear-probing": "Linear probing",
    "augmentation": "Lu's augmentation",
    "residual": "Lu's residual form",
}
_SAMPLING_LABELS = {
    "uniform": "Uniform",
    "guided-by-derivative": "Time derivative",
    "guided-by-residual": "Residual",
}


def build_transfer_rows(setup: Setup, paper_errors: TransferErrors) -> Iterator[Row]:
    """Each method of Table 4 or 6, with the most cases of the finest low fidelity."""
    *_, low_resolution, high_resolution = paper_errors.single_fidelity
    low = LowFidelity(low_resolution, LOW_CASE_COUNTS[-1])
    seed_count = HEADLINE_SEED_COUNT if high_resolution == 128 else DEFAULT_SEED_COUNT
    yield _create_high_fidelity_row(setup, paper_errors, seed_count)
    for method in _select_methods(paper_errors):
        experiment = setup.create_two_phase(low, method)
        paper_error = _get_two_phase_error(paper_errors, method, low)
        yield Row(TRANSFER_LABELS[method], experiment, paper_error, seed_count, key=method)


def build_transfer_grid(setup: Setup, paper_errors: TransferErrors) -> Iterator[Row]:
    """All of Table 4 or 6."""
    *low_resolutions, _ = paper_errors.single_fidelity
    yield _create_high_fidelity_row(setup, paper_errors, DEFAULT_SEED_COUNT)
    methods = _select_methods(paper_errors)
    for method, resolution, case_count in product(methods, low_resolutions, LOW_CASE_COUNTS):
        low = LowFidelity(resolution, case_count)
        yield create_grid_row(
            f"{TRANSFER_LABELS[method]}, {resolution}²",
            str(case_count),
            setup.create_two_phase(low, method),
            _get_two_phase_error(paper_errors, method, low),
            key=f"{method}/{resolution}/{case_count}",
        )
    for resolution in low_resolutions:
        low = LowFidelity(resolution, LOW_CASE_COUNTS[-1])
        yield create_grid_row(
            f"Low fidelity only, {resolution}²",
            str(low.case_count),
            setup.create_single_fidelity(ENCODED, setup.create_subsampling(), low=low),
            paper_errors.single_fidelity[resolution],
            key=f"low-only/{resolution}",
        )


def _create_high_fidelity_row(setup: Setup, paper_errors: TransferErrors, seed_count: int) -> Row:
    experiment = setup.create_single_fidelity(ENCODED, setup.create_subsampling())
    paper_error = paper_errors.single_fidelity[setup.paper_resolution]
    return Row("High fidelity only", experiment, paper_error, seed_count, key="high-only")


def _select_methods(paper_errors: TransferErrors) -> list[Transfer]:
    """The paper's methods, and Lu's residual form, which it omits."""
    return [method for method in TRANSFERS if method in (*paper_errors.two_phase, "residual")]


def _get_two_phase_error(
    paper_errors: TransferErrors, method: Transfer, low: LowFidelity
) -> float | None:
    if method not in paper_errors.two_phase:
        return None
    return paper_errors.two_phase[method][low.resolution][LOW_CASE_COUNTS.index(low.case_count)]


def build_learning_rate_grid(setup: Setup) -> Iterator[Row]:
    """Lu's second network is newly initialised, so it may need the first phase's learning rate."""
    for method in ("augmentation", "residual"):
        yield from _build_learning_rate_rows(setup, method, TRANSFER_LABELS[method], method)
    if not setup.is_paper_protocol:
        yield from _build_learning_rate_rows(
            setup.scale_budget(16),
            "augmentation",
            f"{TRANSFER_LABELS['augmentation']} at 16×",
            "augmentation-16x",
            seed_count=2,
        )


def _build_learning_rate_rows(
    setup: Setup,
    method: Transfer,
    heading: str,
    key_prefix: str,
    seed_count: int = DEFAULT_SEED_COUNT,
) -> Iterator[Row]:
    experiments = [setup.create_two_phase(BEST_LOW_FIDELITY, method)]
    if not setup.is_paper_protocol:  # which has one learning rate for both phases
        experiments.append(replace(experiments[0], recipe=setup.create_recipe()))
    for experiment in experiments:
        rate_text = f"{experiment.recipe.optimiser.rate:g}"
        key = f"{key_prefix}/{rate_text}"
        yield create_grid_row(heading, rate_text, experiment, seeds=seed_count, key=key)


def build_scarce_data_grid(setup: Setup) -> Iterator[Row]:
    """Fig. 11: fine-tuning on fewer high-fidelity cases."""
    for resolution, low_count, high_count in product((32, 64), (200, 300), (20, 40, 60, 80, 100)):
        low = LowFidelity(resolution, low_count)
        yield create_grid_row(
            f"{resolution}² × {low_count}",
            str(high_count),
            setup.create_two_phase(low, high_case_count=high_count),
            key=f"{resolution}/{low_count}/{high_count}",
        )


def build_guided_rows(setup: Setup, paper_errors: Sequence[GuidedErrors]) -> Iterator[Row]:
    """The last line of Table 5 or 7, which has the paper's largest gain."""
    errors = paper_errors[-1]
    seed_count = HEADLINE_SEED_COUNT if errors.high_case_count < 100 else DEFAULT_SEED_COUNT
    yield from _build_sampling_rows(setup, errors, seed_count)


def build_guided_grid(setup: Setup, paper_errors: Sequence[GuidedErrors]) -> Iterator[Row]:
    """All of Table 5 or 7."""
    for errors in paper_errors:
        resolution = errors.low_resolution
        heading = f"{resolution}² × {errors.low_case_count}, {errors.high_case_count} high"
        key_prefix = f"{resolution}/{errors.low_case_count}/{errors.high_case_count}"
        for row in _build_sampling_rows(setup, errors, DEFAULT_SEED_COUNT):
            key = f"{key_prefix}/{row.key}"
            yield create_grid_row(
                heading, _SAMPLING_LABELS[row.key], row.experiment, row.paper, key=key
            )


def _build_sampling_rows(setup: Setup, errors: GuidedErrors, seed_count: int) -> Iterator[Row]:
    low = LowFidelity(errors.low_resolution, errors.low_case_count)
    for key, guide, paper_error in (
        ("uniform", None, errors.uniform),
        ("guided-by-derivative", "time-derivative", errors.time_derivative),
        ("guided-by-residual", "residual", errors.residual),
    ):
        experiment = setup.create_two_phase(
            low, high_case_count=errors.high_case_count, guide=guide
        )
        yield Row(_SAMPLING_LABELS[key], experiment, paper_error, seed_count, key=key)


def build_guided_ratio_grid(setup: Setup) -> Iterator[Row]:
    """The fraction `ratio` of sites that the time derivative guides, for the paper's Case 2."""
    for redrawn, ratio in product((False, True), (0.0, 0.1, 0.25, 0.5, 1.0)):
        # At a ratio of zero, this is the experiment of Table 5's uniform row.
        guide = None
        subsampling = setup.create_subsampling(redrawn=redrawn)
        if ratio > 0:
            guide = "time-derivative"
            subsampling = replace(subsampling, ratio=ratio)
        experiment = setup.create_two_phase(
            BEST_LOW_FIDELITY, high_case_count=60, guide=guide, subsampling=subsampling
        )
        sampling = "redrawn" if redrawn else "fixed"
        key = f"{sampling}/{ratio:g}"
        yield create_grid_row(sampling.capitalize(), f"r = {ratio:g}", experiment, key=key)
