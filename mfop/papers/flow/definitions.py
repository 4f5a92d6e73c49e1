"""The flow paper's claims, each tied to the two rows that test it."""

from typing import NamedTuple

COMPARABLE_MARGIN = -0.05  # we read "comparable accuracy" as an error at most 5% higher


class Definition(NamedTuple):
    """`baseline` and `method` are "table/row key". `claimed` defaults to the rows' figures.

    `is_headline` marks the claims of the abstract. `budget_label` is the two rows' budget.
    """

    name: str
    statement: str
    baseline: str
    method: str
    claimed: float | None = None
    is_headline: bool = False
    is_own_question: bool = False
    budget_label: str = "1×"


class LadderDefinition(NamedTuple):
    """The claim `name` between two methods of `budgets.METHOD_LABELS`, with a short statement."""

    name: str
    statement: str
    baseline: str
    method: str


ACCURACY_CLAIMS = {
    "merge_networks": [
        Definition(
            "flow-merge",
            "The product merge beats the dot product",
            baseline="merge/dot",
            method="merge/product",
            is_headline=True,
        ),
        Definition(
            "flow-merge-concatenation",
            "It beats concatenation",
            baseline="merge/concatenation",
            method="merge/product",
        ),
        Definition(
            "flow-merge-modified",
            "It beats the modified DeepONet",
            baseline="merge/modified",
            method="merge/product",
        ),
        Definition(
            "flow-overfitting",
            "The product merge beats one of twice its size",
            baseline="merge-sizes/width-192",
            method="merge-sizes/width-128",
            claimed=0.0,
            is_own_question=True,  # the networks that overfitted in the paper were larger
        ),
    ],
    "subsampling": [
        Definition(
            "flow-subsampling",
            "16² fixed points are as accurate as all, within 5%",
            baseline="subsampling/all",
            method="subsampling/fixed",
            claimed=COMPARABLE_MARGIN,
            is_headline=True,
        ),
        Definition(
            "flow-subsampling-redrawn",
            "So are 16² redrawn points",
            baseline="subsampling/all",
            method="subsampling/redrawn",
            claimed=COMPARABLE_MARGIN,
        ),
        Definition(
            "flow-amp-accuracy",
            "AMP costs no accuracy, within 5%",
            baseline="precision-grid/16-fixed/amp-off",
            method="precision-grid/16-fixed/amp-on",
            claimed=COMPARABLE_MARGIN,
        ),
    ],
    "positional_encoding": [
        Definition(
            "flow-encoding",
            "Encoding time helps",
            baseline="encoding/none",
            method="encoding/time",
            is_headline=True,
        ),
        Definition(
            "flow-spatial-encoding",
            "Raw coordinates beat encoded spatial ones",
            baseline="encoding/space",
            method="encoding/none",
        ),
        Definition(
            "flow-periodic-encoding",
            "Raw coordinates beat whole-number spatial frequencies",
            baseline="encoding/space-periodic",
            method="encoding/none",
            claimed=1 - 17.419 / 20.658,  # the paper's effect for PE(x, y)
            is_own_question=True,
        ),
    ],
    "transfer": [
        Definition(
            "flow-transfer",
            "Fine-tuning beats high-fidelity data alone",
            baseline="transfer/high-only",
            method="transfer/fine-tuning",
            is_headline=True,
        ),
        Definition(
            "flow-transfer-lu",
            "It beats Lu's augmentation: the paper's “76%”",
            baseline="transfer/augmentation",
            method="transfer/fine-tuning",
            is_headline=True,
        ),
        Definition(
            "flow-transfer-full",
            "It beats full tuning",
            baseline="transfer/full-tuning",
            method="transfer/fine-tuning",
            is_headline=True,
        ),
        Definition(
            "flow-transfer-probing",
            "It beats linear probing",
            baseline="transfer/linear-probing",
            method="transfer/fine-tuning",
            is_headline=True,
        ),
        Definition(
            "flow-coarse-only",
            "Coarse data alone is insufficient: fine-tuning beats it",
            baseline="transfer-grid/low-only/64",
            method="transfer/fine-tuning",
        ),
        Definition(
            "flow-coarse-fine",
            "100 fine cases alone beat 300 coarse ones alone",
            baseline="transfer-grid/low-only/64",
            method="transfer/high-only",
        ),
    ],
    "guided_sampling": [
        Definition(
            "flow-guided",
            "Time-derivative sampling beats uniform",
            baseline="guided/uniform",
            method="guided/guided-by-derivative",
            is_headline=True,
        ),
        Definition(
            "flow-guided-residual",
            "Residual sampling beats uniform",
            baseline="guided/uniform",
            method="guided/guided-by-residual",
        ),
        Definition(
            "flow-fewer-cases",
            "60 guided cases match 100 uniform ones, within 5%",
            baseline="transfer/fine-tuning",
            method="guided/guided-by-derivative",
            claimed=COMPARABLE_MARGIN,
            is_headline=True,
        ),
    ],
    "harder_flow": [
        Definition(
            "flow-harder-transfer",
            "Fine-tuning beats high-fidelity data alone",
            baseline="harder/high-only",
            method="harder/fine-tuning",
            is_headline=True,
        ),
        Definition(
            "flow-harder-lu",
            "It beats Lu's augmentation",
            baseline="harder/augmentation",
            method="harder/fine-tuning",
            is_headline=True,
        ),
        Definition(
            "flow-harder-coarse-only",
            "Coarse data alone is insufficient: fine-tuning beats it",
            baseline="harder-grid/low-only/128",
            method="harder/fine-tuning",
        ),
        Definition(
            "flow-harder-coarse-fine",
            "100 fine cases alone beat 300 coarse ones alone",
            baseline="harder-grid/low-only/128",
            method="harder/high-only",
        ),
        Definition(
            "flow-harder-guided",
            "Time-derivative sampling beats uniform",
            baseline="harder-guided/uniform",
            method="harder-guided/guided-by-derivative",
            is_headline=True,
        ),
    ],
}
TIME_CLAIMS = [
    Definition(
        "flow-time",
        "An epoch is shorter at 16² points than at 128²",
        baseline="subsampling-cost/128/amp-on",
        method="subsampling-cost/16/amp-on",
    ),
    Definition(
        "flow-amp-time",
        "AMP cuts an epoch's time at 64²",
        baseline="subsampling-cost/64/amp-off",
        method="subsampling-cost/64/amp-on",
    ),
]
# The entry whose key is a claim's name gives that claim's verdict with the tuned recipe.
LADDER_CLAIMS = {
    "flow-merge": LadderDefinition("flow-merge", "Merge network", "dot", "product"),
    "flow-subsampling": LadderDefinition(
        "flow-subsampling", "16² points suffice", "product", "subsampled"
    ),
    "flow-encoding": LadderDefinition("flow-encoding", "Encoding time", "subsampled", "encoded"),
    "flow-transfer": LadderDefinition(
        "flow-transfer", "Transfer, equal compute", "encoded", "fine-tuning"
    ),
    "flow-transfer-equal-epochs": LadderDefinition(
        "flow-transfer", "Transfer, equal epochs", "encoded", "fine-tuning-equal-epochs"
    ),
    "flow-coarse-only": LadderDefinition(
        "flow-coarse-only", "Transfer over coarse data alone", "low-only", "fine-tuning"
    ),
    "flow-coarse-fine": LadderDefinition(
        "flow-coarse-fine", "Fine over coarse data alone", "low-only", "encoded"
    ),
    "flow-transfer-lu": LadderDefinition(
        "flow-transfer-lu", "Over Lu's, equal compute", "augmentation", "fine-tuning"
    ),
    "flow-transfer-lu-equal-epochs": LadderDefinition(
        "flow-transfer-lu",
        "Over Lu's, equal epochs",
        "augmentation-equal-epochs",
        "fine-tuning-equal-epochs",
    ),
    "flow-guided": LadderDefinition("flow-guided", "Guided sampling", "uniform-60", "guided-60"),
    "flow-fewer-cases": LadderDefinition(
        "flow-fewer-cases", "60 guided cases suffice", "fine-tuning", "guided-60"
    ),
}
