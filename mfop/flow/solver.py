"""The flow paper's simulations (its Section 3), and the same solver for any initial field."""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, fft
from tqdm import tqdm

from mfop.data.arrays import (
    Array,
    validate_feature_matrix,
    validate_finite_array,
    validate_integer,
    validate_positive_number,
)
from mfop.data.fields import Fields
from mfop.data.files import check_free_resources
from mfop.flow.spectral import Vorticity
from mfop.flow.stepping import integrate
from mfop.training.devices import choose_device, disable_autocast

VISCOSITY = 1e-3  # Re = 1,000
SNAPSHOTS = 201
TOLERANCE = 3e-4  # on one step's estimated relative error
_CPU_BATCH_POINTS = 5 * 128**2  # for each thread; more would leave the cache
_GPU_BATCH_VALUES = 1 << 29


@disable_autocast()
def evolve(
    vorticity: ArrayLike,
    times: ArrayLike,
    viscosity: float = VISCOSITY,
    length: float = 1.0,
    *,
    mean_flow: tuple[float, float] = (0.0, 0.0),
    tolerance: float = 1e-6,
    device: str | None = None,
) -> Array:
    """Solve the two-dimensional Navier-Stokes equations on a periodic square, from any vorticity.

    Modes past two thirds of the grid's limit only diffuse: neither the flow nor its mean carries
    them.

    Parameters
    ----------
    vorticity : array_like, shape (ny, nx)
        The field at time zero. Float64 is solved in float64, and narrower types in float32.
    times : array_like, shape (times,)
        When to return the field: zero or later, and never decreasing.
    viscosity : float, default 0.001
        The kinematic viscosity. It may be zero.
    length : float, default 1
        The side of the square.
    mean_flow : tuple of float, default (0, 0)
        The mean velocity (u, v), which the vorticity does not determine.
    tolerance : float, default 1e-6
        The limit on one time step's estimated relative error.
    device : str, optional
        A torch device, such as "cpu" or "cuda". By default a GPU, if there is one.

    Returns
    -------
    ndarray, shape (times, ny, nx)
        The vorticity at each time.

    Raises
    ------
    ValueError
        If an argument has the wrong shape, is not finite or is out of range.

    Examples
    --------
    One Fourier mode decays by the factor exp(-4 pi^2 viscosity t):

    >>> wave = np.sin(2 * np.pi * np.arange(16) / 16) * np.ones((16, 1))
    >>> print(mfop.flow.evolve(wave, [0, 1], viscosity=0.01).max(axis=(1, 2)).round(3))
    [1.    0.674]
    """
    field = validate_finite_array(vorticity, "vorticity", keep_type=True)
    time_values = np.atleast_1d(validate_finite_array(times, "times"))
    mean_velocity = validate_finite_array(mean_flow, "mean_flow")
    if field.ndim != 2 or min(field.shape) < 4:
        raise ValueError(f"vorticity must be (ny, nx), at least 4 by 4; got {field.shape}")
    if time_values.ndim != 1 or time_values[0] < 0 or (np.diff(time_values) < 0).any():
        raise ValueError("times must be a list that starts at zero or later and never decreases")
    if mean_velocity.shape != (2,):
        raise ValueError(f"mean_flow must be the two numbers (u, v), got {mean_flow!r}")
    if viscosity != 0:
        validate_positive_number(viscosity, "viscosity, unless zero,")
    initial = torch.from_numpy(field[None].astype(np.promote_types(field.dtype, np.float32)))
    initial = initial.to(choose_device(device))
    equation = Vorticity(
        initial,
        initial.new_tensor(mean_velocity[None]),
        float(viscosity),
        validate_positive_number(length, "length"),
    )
    out = initial.new_empty(1, len(time_values), *field.shape)
    time_tensor = torch.from_numpy(time_values.copy()).to(out.device)
    integrate(equation, time_tensor, validate_positive_number(tolerance, "tolerance"), out)
    return out[0].cpu().numpy()


@disable_autocast()
def simulate(
    parameters: ArrayLike,
    resolution: int = 128,
    *,
    snapshots: int = SNAPSHOTS,
    tolerance: float = TOLERANCE,
    device: str | None = None,
    out: Array | None = None,
) -> Fields:
    """Solve the flow paper's problem for each row of `parameters`, from t = 0 to 1 s.

    Parameters
    ----------
    parameters : array_like, shape (cases, 2)
        The paper's (var1, var2): the initial velocity is (-sin(var1 pi y), sin(var2 pi x)).
    resolution : int, default 128
        The number of grid points along each side, at least 4.
    snapshots : int, default 201
        The number of evenly spaced times to keep, at least 2.
    tolerance : float, default 3e-4
        The limit on one time step's estimated relative error.
    device : str, optional
        A torch device, such as "cpu" or "cuda". By default a GPU, if there is one.
    out : ndarray, optional
        A float32 array (cases, snapshots, resolution, resolution) to fill, such as a memory map.

    Returns
    -------
    Fields
        The float32 vorticity, over the axes t, y and x.

    Raises
    ------
    ValueError
        If an argument has the wrong shape or is out of range, or the result exceeds free memory.

    Examples
    --------
    >>> mfop.flow.simulate([[1.5, 2.7]], 16, snapshots=3).values.shape
    (1, 3, 16, 16)
    """
    rows = validate_feature_matrix(parameters, "parameters", 2)
    size = validate_integer(resolution, "resolution", 4)
    shape = (len(rows), validate_integer(snapshots, "snapshots", 2), size, size)
    validate_positive_number(tolerance, "tolerance")
    if out is None:
        check_free_resources("This simulation", memory_bytes=4 * math.prod(shape))
        out = np.empty(shape, dtype=np.float32)
    elif out.shape != shape or out.dtype != np.float32:
        raise ValueError(f"out must be float32 of shape {shape}, got {out.dtype} {out.shape}")
    torch_device = choose_device(device)
    max_batch_size = (
        _GPU_BATCH_VALUES // math.prod(shape[1:])
        if torch_device.type == "cuda"
        else torch.get_num_threads() * max(1, _CPU_BATCH_POINTS // size**2)
    )
    batch_size = max(1, max_batch_size)
    times = torch.linspace(0, 1, snapshots, dtype=torch.float64, device=torch_device)
    for start in tqdm(range(0, len(rows), batch_size), disable=None, leave=False, delay=2):
        initial, mean_flow = compute_initial_state(rows[start : start + batch_size], size)
        equation = Vorticity(initial.to(torch_device), mean_flow.to(torch_device), VISCOSITY, 1.0)
        target = torch.from_numpy(out[start : start + batch_size])
        block = (
            target if torch_device.type == "cpu" else torch.empty_like(target, device=torch_device)
        )
        integrate(equation, times, tolerance, block)
        target.copy_(block)
    return create_fields(rows, out)


def compute_initial_state(parameters: Array, resolution: int) -> tuple[Tensor, Tensor]:
    """The spectral curl `(cases, ny, nx)` and mean `(cases, 2)` of Eq. 6's velocity, unfiltered."""
    grid = torch.arange(resolution, dtype=torch.float64) / resolution
    wavenumbers = math.pi * torch.from_numpy(parameters.copy())
    waves = torch.sin(wavenumbers[:, :, None] * grid)  # -u(y) and v(x)
    derivative = 2j * math.pi * torch.arange(resolution // 2 + 1)
    slopes = fft.irfft(fft.rfft(waves) * derivative, resolution)
    curl = slopes[:, 0, :, None] + slopes[:, 1, None, :]
    return curl.float(), (waves.mean(2) * torch.tensor([-1, 1])).float()


def create_fields(parameters: Array, vorticity: Array) -> Fields:
    """Attach the paper's axes to `vorticity (cases, times, n, n)`."""
    _, snapshots, size, _ = vorticity.shape
    grid = np.arange(size) / size
    axes = {"t": np.linspace(0, 1, snapshots), "y": grid, "x": grid}
    return Fields(parameters, vorticity, axes=axes, periodic={"y": 1.0, "x": 1.0})
