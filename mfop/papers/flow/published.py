"""The test errors in the tables of Yang et al. (2025), on their own unpublished data."""

import math
from typing import NamedTuple


class TransferErrors(NamedTuple):
    """`single_fidelity` is by resolution, finest last.

    `two_phase` is by method and low resolution, with one error for each of `LOW_CASE_COUNTS`.
    """

    single_fidelity: dict[int, float]
    two_phase: dict[str, dict[int, tuple[float, ...]]]


class GuidedErrors(NamedTuple):
    """The sizes of the training data, and the error with each way to sample sites."""

    low_resolution: int
    low_case_count: int
    high_case_count: int
    uniform: float
    time_derivative: float
    residual: float


# Table 1, by merge.
MERGE_ERRORS = {
    "dot": 34.447,
    "dot-bias": 34.546,
    "product": 17.079,
    "concatenation": 23.060,
    "modified": 32.099,
}

# Table 2, by whether AMP is on, and then by the square root of the number of sites.
SUBSAMPLING_ERRORS = {
    True: {16: 17.419, 32: 18.184, 64: 17.438, 128: 17.079},
    False: {16: 16.876, 32: 16.989, 64: 17.862, 128: 18.001},
}
SUBSAMPLING_HOURS = {
    True: {16: 0.350, 32: 0.785, 64: 2.211, 128: 8.672},
    False: {16: 0.377, 32: 1.038, 64: 3.458, 128: 13.648},
}

# Table 3, by scope, σ and size. Four of five runs diverged in the last cell.
ENCODING_SIGMAS = (1.0, 5.0, 10.0)
ENCODING_SIZES = (16, 32, 64)
ENCODING_ERRORS = {
    "time": ((18.271, 16.751, 17.331), (17.797, 17.578, 18.065), (16.619, 16.100, 17.421)),
    "space": ((21.255, 21.512, 20.658), (25.196, 21.957, 20.978), (117.874, 27.275, 22.090)),
    "all": ((21.709, 24.981, 24.197), (43.161, 32.261, 29.300), (81.884, 38.925, math.nan)),
}

# Table 4.
LOW_CASE_COUNTS = (50, 100, 200, 300)
TRANSFER_ERRORS = TransferErrors(
    single_fidelity={16: 70.154, 32: 32.669, 64: 20.223, 128: 16.100},
    two_phase={
        "augmentation": {
            16: (26.273, 26.388, 26.123, 25.407),
            32: (27.029, 23.432, 20.694, 18.936),
            64: (25.710, 21.053, 16.628, 15.940),
        },
        "fine-tuning": {
            16: (19.494, 17.739, 15.238, 15.096),
            32: (19.336, 14.324, 11.791, 10.536),
            64: (17.673, 14.698, 10.782, 9.057),
        },
        "full-tuning": {
            16: (21.687, 21.119, 17.893, 17.974),
            32: (22.050, 16.807, 14.772, 13.146),
            64: (20.870, 17.208, 13.612, 11.171),
        },
        "linear-probing": {
            16: (73.678, 64.520, 60.894, 61.179),
            32: (48.306, 36.800, 32.190, 29.881),
            64: (35.587, 26.301, 21.373, 20.163),
        },
    },
)

# Table 5.
GUIDED_ERRORS = [
    GuidedErrors(32, 300, 80, 11.759, 10.581, 10.629),
    GuidedErrors(64, 300, 60, 11.364, 9.008, 9.121),
]

# Table 6.
HARDER_TRANSFER_ERRORS = TransferErrors(
    single_fidelity={32: 165.292, 64: 414.936, 128: 45.075, 256: 15.918},
    two_phase={
        "augmentation": {
            32: (50.228, 60.736, 50.059, 55.436),
            64: (51.301, 52.415, 50.653, 49.644),
            128: (50.367, 48.326, 39.131, 32.995),
        },
        "fine-tuning": {
            32: (29.997, 25.242, 23.959, 20.610),
            64: (30.048, 23.012, 13.919, 12.028),
            128: (23.745, 20.957, 18.302, 12.364),
        },
    },
)

# Table 7.
HARDER_GUIDED_ERRORS = [
    GuidedErrors(64, 200, 100, 13.919, 14.484, 14.482),
    GuidedErrors(64, 300, 100, 12.028, 11.929, 11.889),
    GuidedErrors(128, 200, 100, 18.302, 18.147, 18.386),
    GuidedErrors(128, 300, 100, 12.364, 10.609, 10.926),
]
