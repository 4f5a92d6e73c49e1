"""The cases of all fidelities, split into training and held-out cases."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mfop.data.arrays import Array, Scaler
from mfop.data.duplicates import find_duplicate_cases
from mfop.data.fields import Fields
from mfop.data.frame import Frame, find_common_mask, sample_values
from mfop.data.resampling import resample_values
from mfop.models.blend.network import NetworkCheckpoint

_MAX_ROWS = 2000
_MAX_ROWS_SECONDS = 20  # solves over `_MAX_ROWS` take a quarter of this budget; their cost is cubic
_MAX_HELD_OUT_GROUPS = 20


class CaseSplit:
    """`fidelities`, coarsest first, each with one of `frames` and of `training_indices`.

    `held_out_indices` are distinct cases of the finest; no fidelity trains on a duplicate of one.
    `distinct_indices` are each fidelity's cases, without copies of earlier ones.
    Kriging and interpolation solve a linear system over at most 2,000 cases, the *rows*. `inputs`,
    `levels` (0 is the coarsest), `groups` (equal for duplicates) and `is_training` describe them.
    With a `checkpoint`, the frames keep its scalers, and no case that it trained on is held out.
    """

    def __init__(
        self,
        fidelities: Sequence[Fields],
        generator: np.random.Generator,
        seconds: float | None = None,
        checkpoint: NetworkCheckpoint | None = None,
    ) -> None:
        self.fidelities = fidelities
        self.checkpoint = checkpoint
        self.frames = _create_frames(fidelities, checkpoint)
        inputs = np.vstack([fields.inputs for fields in fidelities])
        levels = np.arange(len(fidelities)).repeat([len(fields) for fields in fidelities])
        groups, is_copy = find_duplicate_cases(fidelities)
        is_finest = levels == levels[-1]
        is_trained = np.zeros(len(inputs), bool)
        if checkpoint:
            is_trained = np.isin(compute_case_digests(inputs), checkpoint.case_digests)
        held_out_groups = _choose_held_out_groups(groups[is_finest], groups[is_trained], generator)
        is_held_out = np.isin(groups, held_out_groups)
        first_cases = np.sort(np.unique(groups[is_finest], return_index=True)[1])
        self.held_out_indices = first_cases[is_held_out[is_finest][first_cases]]

        budget_fraction = np.clip((seconds or np.inf) / _MAX_ROWS_SECONDS, 0.01, 1)
        rows_per_level = int(_MAX_ROWS * budget_fraction ** (1 / 3)) // len(fidelities)
        self.distinct_indices = []
        self.training_indices = []
        self._row_indices = []
        is_row = np.zeros(len(inputs), bool)
        for level in range(len(fidelities)):
            # A copy with rounded inputs would imply that the gradient is zero there.
            indices = np.flatnonzero(~is_copy[levels == level])
            self.distinct_indices.append(indices)
            members = np.flatnonzero(levels == level)[indices]
            if is_held_out[members].all():  # a fidelity needs training cases
                is_held_out[members] = False
            self.training_indices.append(indices[~is_held_out[members]])
            order = generator.permutation(len(members))
            training_first = order[np.argsort(is_held_out[members][order], kind="stable")]
            rows = np.sort(training_first[:rows_per_level])
            self._row_indices.append(indices[rows])
            is_row[members[rows]] = True
        self.inputs = inputs[is_row]
        self.levels = levels[is_row]
        self.groups = groups[is_row]
        self.is_training = ~is_held_out[is_row]

    def get_distinct_inputs(self, is_selected: Array) -> Array:
        """The inputs of one row from each group among the selected rows."""
        first_rows = np.unique(self.groups[is_selected], return_index=True)[1]
        return self.inputs[is_selected][first_rows]

    def resample_rows(self, times: Array, sites: Array) -> Array:
        """`(rows, times, sites, channels)`, each fidelity standardized by its own frame."""
        blocks = []
        for fields, frame, indices in zip(
            self.fidelities, self.frames, self._row_indices, strict=True
        ):
            values = resample_values(fields, frame, times, sites, indices)
            values -= frame.values.shift.astype(values.dtype)
            values /= frame.values.scale.astype(values.dtype)
            blocks.append(values)
        return np.concatenate(blocks)


def compute_case_digests(inputs: Array) -> Array:
    """A checksum of each row. It is the same after the row passes through a float32 file."""
    return np.array([zlib.crc32(row.tobytes()) for row in inputs.astype(np.float32)], np.int64)


def _choose_held_out_groups(
    groups: Array, trained_groups: Array, generator: np.random.Generator
) -> Array:
    """A tenth of the distinct `groups`; of few, a quarter and at most three."""
    group_count = len(np.unique(groups))
    count = max(group_count // 10, min(3, (group_count + 1) // 4))
    candidates = np.setdiff1d(groups, trained_groups)
    if count and not len(candidates):
        raise ValueError(
            "initial_model has trained on every case of high, so none can measure the error; "
            "pass all the cases of its fit, or add new ones"
        )
    count = min(count, len(candidates), _MAX_HELD_OUT_GROUPS)
    return generator.choice(candidates, count, replace=False)


def _create_frames(
    fidelities: Sequence[Fields], checkpoint: NetworkCheckpoint | None
) -> list[Frame]:
    """Inputs stay unscaled. A channel far from the finest fidelity's gets its own scaler."""
    frame = Frame.of(fidelities)
    frame = replace(frame, inputs=Scaler.create_identity(frame.features))
    if checkpoint:
        initial = checkpoint.network.frame
        if (frame.names, frame.periodic) != (initial.names, initial.periodic):
            raise ValueError(
                f"initial_model has the coordinates {initial.names} with periodic="
                f"{initial.periodic}, got {frame.names} with periodic={frame.periodic}"
            )
        if checkpoint.network.fidelity_count != len(fidelities):
            raise ValueError(
                f"initial_model has {checkpoint.network.fidelity_count} fidelities, got "
                f"{len(fidelities)}; pass a low of the same length as in its fit"
            )
        frame = replace(
            frame, values=initial.values, coordinates=initial.coordinates, extents=initial.extents
        )
        frame = replace(frame, mask=find_common_mask(fidelities[-1], frame))
    frames = []
    for fields in fidelities[:-1]:
        scaler = Scaler.fit_standard(sample_values(fields))
        is_far = np.abs(np.log(scaler.scale / frame.values.scale)) > np.log(1.5)
        is_far |= np.abs(scaler.shift - frame.values.shift) > frame.values.scale
        shift = np.where(is_far, scaler.shift, frame.values.shift)
        scale = np.where(is_far, scaler.scale, frame.values.scale)
        frames.append(replace(frame, values=Scaler(shift, scale)))
    return [*frames, frame]
