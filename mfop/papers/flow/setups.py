"""Scaling the paper's data sizes and training budgets to a profile."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from mfop.flow.setups import ENCODED, PRODUCT
from mfop.models.transfer import Transfer
from mfop.nets.operators import Architecture
from mfop.papers.flow.trials import Flow, SingleFidelity, TwoPhase
from mfop.study import select_by_profile
from mfop.training.recipes import PAPER_RECIPE, Recipe, continued, tuned_recipe
from mfop.training.subsampling import Subsampling

DEFAULT_SEED_COUNT = 3
HEADLINE_SEED_COUNT = 5
PAPER_EPOCHS = 800  # of a single-fidelity run
_SECOND_PHASE_EPOCHS = 400
_PAPER_HIGH_CASE_COUNT = 100
_PAPER_LOW_CASE_COUNT = 300
# Steps in the time of one step of the product merge, on one core with the tuned recipes.
_RELATIVE_STEP_RATES = {"dot": 1.25, "dot-bias": 1.25, "modified": 0.75}


class LowFidelity(NamedTuple):
    """A low-fidelity training set, at the paper's sizes."""

    resolution: int
    case_count: int


BEST_LOW_FIDELITY = LowFidelity(64, 300)  # the lowest error in Table 4


@dataclass(frozen=True)
class Setup:
    """A flow and a budget. Methods take the paper's resolutions and case counts, and scale them.

    `steps` is the product merge's budget with the tuned recipe; None selects the paper's protocol.
    """

    flow: Flow
    paper_resolution: int
    steps: int | None
    amp: bool | None
    first_phase_epochs: int = 400
    batch_factor: int = 1

    @classmethod
    def from_profile(cls, profile: str, *, harder: bool = False) -> "Setup":
        """The setup of `profile`. `harder` selects the flow of the paper's Section 7."""
        paper_flow = laptop_flow = Flow()
        first_phase_epochs = 400
        if harder:
            paper_flow = Flow(span=(5, 7), resolution=256)
            laptop_flow = replace(
                paper_flow, high_cases=10, low_cases=30, validation_cases=1, test_cases=3
            )
            first_phase_epochs = 800
        smoke_flow = Flow(
            paper_flow.span,
            paper_flow.resolution // 4,
            high_cases=10,
            low_cases=15,
            validation_cases=2,
            test_cases=3,
            snapshots=21,
        )
        flow = select_by_profile(
            profile, smoke=smoke_flow, laptop=laptop_flow, reference=paper_flow, paper=paper_flow
        )
        steps = select_by_profile(profile, smoke=16, laptop=1000, reference=6000, paper=None)
        amp = select_by_profile(profile, smoke=False, laptop=None, reference=None, paper=True)
        return cls(flow, paper_flow.resolution, steps, amp, first_phase_epochs)

    @property
    def is_paper_protocol(self) -> bool:
        return self.steps is None

    def scale_budget(self, factor: float) -> "Setup":
        """Train on `factor` times the points. Above 1, steps and batch size grow equally."""
        if self.steps is None:
            raise ValueError("The paper's protocol has a fixed budget; use another profile.")
        if factor <= 1:
            return replace(self, steps=round(self.steps * factor))
        batch_factor = round(factor**0.5)
        # Large batches gain from mixed precision. `smoke` disables it, as many CPUs emulate it.
        amp = True if self.amp is None else self.amp
        return replace(self, steps=self.steps * batch_factor, batch_factor=batch_factor, amp=amp)

    def scale_resolution(self, resolution: int) -> int:
        return resolution * self.flow.resolution // self.paper_resolution

    def create_subsampling(
        self, side: int = 16, *, redrawn: bool = False, ratio: float = 0.1
    ) -> Subsampling:
        """Keep `side`² sites of each case."""
        return Subsampling(self.scale_resolution(side) ** 2, redrawn, ratio)

    def create_recipe(self, architecture: Architecture = PRODUCT) -> Recipe:
        recipe = PAPER_RECIPE if self.is_paper_protocol else tuned_recipe(architecture.merge)
        batching = replace(recipe.batching, points=recipe.batching.points * self.batch_factor)
        return replace(recipe, amp=self.amp, batching=batching)

    def create_single_fidelity(
        self,
        architecture: Architecture,
        subsampling: Subsampling | None,
        *,
        low: LowFidelity | None = None,
        budget_fraction: float = 1.0,
    ) -> SingleFidelity:
        """Train on the high fidelity, or on `low` instead, for `budget_fraction` of a full run."""
        resolution = self.flow.resolution
        case_count = self.flow.high_cases
        if low is not None:
            resolution = self.scale_resolution(low.resolution)
            case_count = round(low.case_count * self.flow.low_cases / _PAPER_LOW_CASE_COUNT)
        full_steps: float = PAPER_EPOCHS * case_count
        if self.steps is not None:
            full_steps = self.steps * _RELATIVE_STEP_RATES.get(architecture.merge, 1)
        steps = max(1, round(full_steps * budget_fraction))
        recipe = self.create_recipe(architecture)
        return SingleFidelity(
            self.flow, resolution, case_count, architecture, recipe, steps, subsampling
        )

    def create_two_phase(
        self,
        low: LowFidelity,
        method: Transfer = "fine-tuning",
        *,
        high_case_count: int = _PAPER_HIGH_CASE_COUNT,
        guide: str | None = None,
        subsampling: Subsampling | None = None,
        equal_epochs: bool = False,
    ) -> TwoPhase:
        """The two phases split one run's steps, as the paper splits its epochs.

        With `equal_epochs`, as in the paper's protocol, a phase's steps also grow with its cases.
        """
        case_count = round(high_case_count * self.flow.high_cases / _PAPER_HIGH_CASE_COUNT)
        recipe = self.create_recipe()
        if self.steps is None:
            first_fraction = self.first_phase_epochs / PAPER_EPOCHS
            second_steps: float = _SECOND_PHASE_EPOCHS * case_count
        else:
            recipe = continued(recipe)
            total_epochs = self.first_phase_epochs + _SECOND_PHASE_EPOCHS
            first_fraction = self.first_phase_epochs / total_epochs
            second_steps = self.steps * _SECOND_PHASE_EPOCHS / total_epochs
            if equal_epochs:
                first_fraction *= low.case_count / _PAPER_HIGH_CASE_COUNT
                second_steps *= high_case_count / _PAPER_HIGH_CASE_COUNT
        fixed_sites = self.create_subsampling()
        first_phase = self.create_single_fidelity(
            ENCODED, fixed_sites, low=low, budget_fraction=first_fraction
        )
        subsampling = subsampling or fixed_sites
        return TwoPhase(
            first_phase, case_count, method, recipe, round(second_steps), subsampling, guide
        )
