"""The rows of the paper's Tables 1 to 3: merge networks, subsampling and positional encoding."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from mfop.flow.setups import PRODUCT
from mfop.nets.encodings import Encoding
from mfop.nets.operators import PAPER_ARCHITECTURES
from mfop.papers.flow import published
from mfop.papers.flow.costs import EpochCost, HalvedEpochCost
from mfop.papers.flow.setups import DEFAULT_SEED_COUNT, HEADLINE_SEED_COUNT, PAPER_EPOCHS, Setup
from mfop.papers.flow.trials import FullGrid, SingleFidelity
from mfop.study.rows import Row, create_grid_row
from mfop.training.optimisers import Adam
from mfop.training.recipes import PAPER_RECIPE

WIDTHS = (32, 64, 128, 192)
_MERGE_LABELS = {
    "dot": "Dot product",
    "dot-bias": "Dot product with bias",
    "product": "Product merge",
    "concatenation": "Concatenation merge",
    "modified": "Modified DeepONet",
}
_RECIPE_MERGES = ("dot", "product", "concatenation", "modified")
_SHORT_BUDGET_DIVISOR = 8
_TUNED_STEPS_PER_PAPER_STEP = 25  # by the number of points in a batch
_SIDES = (16, 32, 64, 128)  # square roots of the number of sites
_FULL_SIDE = 128
_AMP_KEYS = {False: "amp-off", True: "amp-on"}
_AMP_LABELS = {False: "AMP off", True: "AMP on"}
_SCOPE_LABELS = {"time": "PE(t)", "space": "PE(x, y)", "all": "PE(x, y, t)"}
# Each scope at the paper's best setting for it, by row key.
_BEST_ENCODINGS = {
    "time": Encoding("time", sigma=10.0, size=32),
    "space": Encoding("space", sigma=1.0, size=64),
    "space-periodic": Encoding("space", sigma=1.0, size=64, whole=True),
    "all": Encoding("all", sigma=1.0, size=16),
}


def build_merge_rows(setup: Setup) -> Iterator[Row]:
    """Table 1."""
    for merge, paper_error in published.MERGE_ERRORS.items():
        seed_count = HEADLINE_SEED_COUNT if merge in ("dot", "product") else DEFAULT_SEED_COUNT
        experiment = setup.create_single_fidelity(PAPER_ARCHITECTURES[merge], None)
        yield Row(_MERGE_LABELS[merge], experiment, paper_error, seed_count, key=merge)


def build_recipe_rows(setup: Setup) -> Iterator[Row]:
    """Each network with three recipes at ⅛ of the budget, and with the tuned one at all of it."""
    if setup.is_paper_protocol:
        yield from build_paper_recipe_rows(setup)
        return
    for merge in _RECIPE_MERGES:
        architecture = PAPER_ARCHITECTURES[merge]
        paper_short = _create_short_paper_run(setup, merge)
        tuned_short = setup.create_single_fidelity(
            architecture, None, budget_fraction=1 / _SHORT_BUDGET_DIVISOR
        )
        adam = Adam(1e-2, tuned_short.recipe.optimiser.schedule)
        adam_short = replace(tuned_short, recipe=replace(tuned_short.recipe, optimiser=adam))
        for recipe_key, heading, experiment in (
            ("paper-short", "Paper's recipe, ⅛ budget", paper_short),
            ("adam-short", "Tuned with Adam, ⅛ budget", adam_short),
            ("tuned-short", "Tuned, ⅛ budget", tuned_short),
            ("tuned", "Tuned", setup.create_single_fidelity(architecture, None)),
        ):
            key = f"{merge}/{recipe_key}"
            yield create_grid_row(_MERGE_LABELS[merge], heading, experiment, key=key)


def build_paper_recipe_rows(setup: Setup) -> Iterator[Row]:
    """Each network with the paper's recipe at the full budget."""
    for merge in _RECIPE_MERGES:
        if setup.is_paper_protocol:
            heading = "Paper's recipe, 16² points"
            experiment = setup.create_single_fidelity(
                PAPER_ARCHITECTURES[merge], setup.create_subsampling()
            )
        else:
            heading = "Paper's recipe"
            short_run = _create_short_paper_run(setup, merge)
            experiment = replace(short_run, steps=_SHORT_BUDGET_DIVISOR * short_run.steps)
        yield create_grid_row(_MERGE_LABELS[merge], heading, experiment, key=f"{merge}/paper")


def _create_short_paper_run(setup: Setup, merge: str) -> SingleFidelity:
    """The paper's recipe, for the time of ⅛ of a tuned run."""
    architecture = PAPER_ARCHITECTURES[merge]
    # The paper's batches share no points among cases, so the dot product's step is no faster.
    timed_architecture = PRODUCT if merge == "dot" else architecture
    tuned_steps = setup.create_single_fidelity(timed_architecture, None).steps
    steps = tuned_steps // (_SHORT_BUDGET_DIVISOR * _TUNED_STEPS_PER_PAPER_STEP)
    experiment = setup.create_single_fidelity(architecture, setup.create_subsampling())
    return replace(experiment, recipe=replace(PAPER_RECIPE, amp=setup.amp), steps=max(1, steps))


def build_width_rows(setup: Setup) -> Iterator[Row]:
    """The product merge, with every layer scaled by `width` / 128."""
    for width in WIDTHS:
        architecture = replace(
            PRODUCT,
            branch=_scale_layers(PRODUCT.branch, width),
            trunk=_scale_layers(PRODUCT.trunk, width),
            head=_scale_layers(PRODUCT.head, width),
        )
        yield Row(
            f"Width {width}", setup.create_single_fidelity(architecture, None), key=f"width-{width}"
        )


def _scale_layers(layer_sizes: tuple[int, ...], width: int) -> tuple[int, ...]:
    return tuple(size * width // 128 for size in layer_sizes)


def build_full_grid_rows(setup: Setup) -> Iterator[Row]:
    for merge in ("dot", "product"):
        experiment = FullGrid(setup.create_single_fidelity(PAPER_ARCHITECTURES[merge], None))
        yield Row(_MERGE_LABELS[merge], experiment, seeds=1, key=merge)


def build_subsampling_rows(setup: Setup) -> Iterator[Row]:
    """The fewest and the most sites of Table 2, in the profile's own precision."""
    paper_errors = published.SUBSAMPLING_ERRORS[True]
    fixed = setup.create_single_fidelity(PRODUCT, setup.create_subsampling())
    redrawn = setup.create_single_fidelity(PRODUCT, setup.create_subsampling(redrawn=True))
    all_sites = setup.create_single_fidelity(PRODUCT, None)
    yield Row("16² fixed", fixed, paper_errors[16], HEADLINE_SEED_COUNT, key="fixed")
    yield Row("16² redrawn", redrawn, key="redrawn")
    yield Row("128² all", all_sites, paper_errors[_FULL_SIDE], HEADLINE_SEED_COUNT, key="all")


def build_precision_rows(setup: Setup) -> Iterator[Row]:
    """AMP off and on, at ⅛ of the budget."""
    for amp in (False, True):
        experiment = replace(setup, amp=amp).create_single_fidelity(
            PRODUCT, setup.create_subsampling(), budget_fraction=1 / _SHORT_BUDGET_DIVISOR
        )
        yield Row(_AMP_LABELS[amp], experiment, key=_AMP_KEYS[amp])


def build_precision_grid(setup: Setup) -> Iterator[Row]:
    """The errors of Table 2, and the same runs with redrawn sites."""
    for sampling, sides in (("fixed", _SIDES[:-1]), ("all", _SIDES[-1:]), ("redrawn", _SIDES[:-1])):
        for side, amp in product(sides, (False, True)):
            subsampling = None
            if sampling != "all":
                subsampling = setup.create_subsampling(side, redrawn=sampling == "redrawn")
            paper_error = None
            if sampling != "redrawn":
                paper_error = published.SUBSAMPLING_ERRORS[amp][side]
            experiment = replace(setup, amp=amp).create_single_fidelity(PRODUCT, subsampling)
            key = f"{side}-{sampling}/{_AMP_KEYS[amp]}"
            yield create_grid_row(
                f"{side}² {sampling}", _AMP_LABELS[amp], experiment, paper_error, key=key
            )


def build_epoch_cost_rows(setup: Setup) -> Iterator[Row]:
    """The times of Table 2, in seconds per epoch."""
    for amp, side in product((False, True), _SIDES):
        paper_seconds = published.SUBSAMPLING_HOURS[amp][side] * 3600 / PAPER_EPOCHS
        site_count = setup.create_subsampling(side).sites
        label = f"{side}², AMP" if amp else f"{side}²"
        key = f"{side}/{_AMP_KEYS[amp]}"
        if setup.is_paper_protocol:
            steps = 8 * _FULL_SIDE**2 // side**2
            cost = EpochCost(setup.flow, site_count, amp, "cuda", steps)
            yield Row(label, cost, paper_seconds, HEADLINE_SEED_COUNT, key=key)
            continue
        cost = EpochCost(setup.flow, site_count, amp, "cpu", steps=max(1, 64 // side))
        if side == _FULL_SIDE and not amp:
            # A full step at 128² stores 13 GB of activations with AMP, and twice that without.
            yield Row(f"{label}, in half steps", HalvedEpochCost(cost), paper_seconds, key=key)
        elif amp and side in (16, _FULL_SIDE):
            yield Row(label, cost, paper_seconds, HEADLINE_SEED_COUNT, key=key)
        else:
            yield Row(label, cost, paper_seconds, key=key)


def build_encoding_rows(setup: Setup) -> Iterator[Row]:
    """No encoding, and each scope at the paper's best setting for it."""
    unencoded = setup.create_single_fidelity(PRODUCT, setup.create_subsampling())
    paper_error = published.SUBSAMPLING_ERRORS[True][16]
    yield Row("None", unencoded, paper_error, HEADLINE_SEED_COUNT, key="none")
    for key, encoding in _BEST_ENCODINGS.items():
        seed_count = HEADLINE_SEED_COUNT if encoding.scope == "time" else DEFAULT_SEED_COUNT
        yield _create_encoding_row(setup, encoding, key, seed_count)


def build_encoding_grid(setup: Setup) -> Iterator[Row]:
    """Table 3, and its spatial encodings again with integer frequencies."""
    for scope_key in ("time", "space", "all", "space-periodic"):
        for sigma, size in product(published.ENCODING_SIGMAS, published.ENCODING_SIZES):
            encoding = replace(_BEST_ENCODINGS[scope_key], sigma=sigma, size=size)
            key = f"{scope_key}/{sigma:g}/{size}"
            yield _create_encoding_row(setup, encoding, key, DEFAULT_SEED_COUNT)


def _create_encoding_row(setup: Setup, encoding: Encoding, key: str, seed_count: int) -> Row:
    scope_heading = _SCOPE_LABELS[encoding.scope]
    paper_error = None
    if encoding.whole:
        scope_heading += ", whole"
    else:
        sigma_index = published.ENCODING_SIGMAS.index(encoding.sigma)
        size_index = published.ENCODING_SIZES.index(encoding.size)
        paper_error = published.ENCODING_ERRORS[encoding.scope][sigma_index][size_index]
    setting_heading = f"σ = {encoding.sigma:g}, m = {encoding.size}"
    experiment = setup.create_single_fidelity(
        replace(PRODUCT, encoding=encoding), setup.create_subsampling()
    )
    return create_grid_row(
        scope_heading, setting_heading, experiment, paper_error, seed_count, key=key
    )
