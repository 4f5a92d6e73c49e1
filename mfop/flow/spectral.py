"""Two-dimensional Navier-Stokes flow on a periodic square, in Fourier space.

    ∂ω/∂t + (U + u) · ∇ω = ν ∇²ω,    U the mean flow and u the velocity that ω induces.

Only modes with |k| below two thirds of the grid's limit enter or leave the advection term, the
mean flow's part included. They are the *active* modes, stored from -K to K. The rest only diffuse.
"""

import math

import torch
from torch import Tensor, fft


class Vorticity:
    """The equation for a batch of initial fields `(cases, ny, nx)` and mean flows `(cases, 2)`."""

    def __init__(self, initial: Tensor, mean_flow: Tensor, viscosity: float, length: float) -> None:
        self.shape = ny, nx = initial.shape[1:]
        self.limits = max_ky, max_kx = [math.ceil(size / 3) - 1 for size in self.shape]
        self.viscosity, self.mean_flow = viscosity, mean_flow[:, :, None, None]
        rows = torch.arange(-max_ky, max_ky + 1, device=initial.device)[:, None]
        columns = torch.arange(-max_kx, max_kx + 1, device=initial.device)
        spectrum = fft.fft2(initial, norm="forward")
        self.initial = spectrum[:, rows, columns]
        self.passive = spectrum[:, :, : nx // 2 + 1].clone()

        def compute_wavenumbers(modes: Tensor) -> Tensor:
            return modes.to(initial) * (2 * math.pi / length)

        self.ky, self.kx = ky, kx = compute_wavenumbers(rows), compute_wavenumbers(columns)
        self.all_ky = compute_wavenumbers((torch.arange(ny)[:, None] + ny // 2) % ny - ny // 2)
        self.all_kx = compute_wavenumbers(torch.arange(nx // 2 + 1))
        self.to_velocity = ((kx + 1j * ky) / (kx**2 + ky**2)).nan_to_num(0.0, 0.0, 0.0)
        self.to_tendency = -(kx * ky + 0.5j * (kx**2 - ky**2)) / (2 * ny * nx)
        self.padded = torch.zeros_like(spectrum)

    def compute_advection(self, active: Tensor) -> Tensor:
        """-u · ∇ω, from two transforms.

        With z = u + iv, z² holds u² - v² and 2uv, of which the term is a linear function
        (Basdevant's form). Storing modes from -K shifts z's spectrum by K and z²'s by 2K.
        """
        max_ky, max_kx = self.limits
        torch.mul(active, self.to_velocity, out=self.padded[:, : 2 * max_ky + 1, : 2 * max_kx + 1])
        velocity = fft.ifft2(self.padded, norm="forward")
        squared = fft.fft2(velocity.mul_(velocity))
        half = squared[:, max_ky : 3 * max_ky + 1, max_kx : 3 * max_kx + 1] * self.to_tendency
        return half.flip(1, 2).conj_physical_().add_(half)

    def compute_propagator(self, duration: Tensor) -> Tensor:
        """The exact effect of diffusion and the mean flow over `duration (cases, 1, 1)`."""
        along_x, along_y = (
            torch.exp(duration * (-self.viscosity * k**2 - 1j * k * speed))
            for k, speed in zip((self.kx, self.ky), self.mean_flow.unbind(1), strict=True)
        )
        return along_x * along_y

    def estimate_max_rate(self) -> Tensor:
        """A bound on how fast advection turns any initial mode, in radians a second."""
        speed = (self.initial * self.to_velocity).abs().sum((1, 2))
        return speed * (self.kx.max() + self.ky.max())

    def compute_field(self, active: Tensor, elapsed: Tensor) -> Tensor:
        """ω on the grid, from the active modes at the time `elapsed (cases, 1, 1)`."""
        max_ky, max_kx = self.limits
        along_x, along_y = (
            torch.exp(-self.viscosity * elapsed * k**2) for k in (self.all_kx, self.all_ky)
        )
        spectrum = self.passive * (along_x * along_y)
        spectrum[:, : max_ky + 1, : max_kx + 1] = active[:, max_ky:, max_kx:]
        spectrum[:, self.shape[0] - max_ky :, : max_kx + 1] = active[:, :max_ky, max_kx:]
        return fft.irfft2(spectrum, s=self.shape, norm="forward")
