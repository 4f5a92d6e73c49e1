"""MuFiNNs: a low-fidelity network, with a linear and a nonlinear correction on top of it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from mfop.nets.layers import MLP, Linear

LOW_DECAY = 1e-5
NONLINEAR_DECAY = 1e-3


class MuFiNN(nn.Module):
    """y = linear(x, y_low) + nonlinear(x, y_low), with y_low = low(x): the paper's Eqs. 3 and 4."""

    type_tag = "MuFiNN"

    def __init__(
        self, input_count: int, output_count: int, width: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.input_count = input_count
        self.output_count = output_count
        self.width = width
        joined_count = input_count + output_count
        self.low = MLP([input_count, width, width, output_count], generator, activation="tanh")
        self.linear = Linear(joined_count, output_count, generator, gain=0.0)
        self.nonlinear = MLP([joined_count, width // 2, output_count], generator, activation="tanh")
        # The correction starts near the identity. If each fidelity is standardised by itself,
        # that maps the low fidelity onto the high fidelity's mean and standard deviation.
        with torch.no_grad():
            self.linear.weight[:, input_count:].fill_diagonal_(1.0)
            self.nonlinear.get_parameter("layers.1.weight").mul_(0.1)

    def apply_correction(self, x: Tensor, y_low: Tensor) -> Tensor:
        joined = torch.cat([x, y_low], dim=1)
        return self.linear(joined) + self.nonlinear(joined)

    def forward(self, x: Tensor) -> Tensor:
        return self.apply_correction(x, self.low(x))

    def compute_loss(
        self,
        high: tuple[Tensor, Tensor],
        low: tuple[Tensor, Tensor] | None,
        low_decay: float = LOW_DECAY,
        nonlinear_decay: float = NONLINEAR_DECAY,
    ) -> Tensor:
        """Eq. 5 on the tables (x, y) of both fidelities. The decays are its two lambdas."""
        high_x, high_y = high
        if low is None:  # the baseline: the same networks, with no low-fidelity data
            data_loss = mse_loss(self(high_x), high_y)
        else:
            low_x, low_y = low
            # One pass of the low-fidelity network serves both tables.
            outputs = self.low(torch.cat([high_x, low_x]))
            at_high_x, at_low_x = outputs.split([len(high_x), len(low_x)])
            high_loss = mse_loss(self.apply_correction(high_x, at_high_x), high_y)
            data_loss = high_loss + mse_loss(at_low_x, low_y)
        low_penalty = low_decay * sum_squared_weights(self.low)
        nonlinear_penalty = nonlinear_decay * sum_squared_weights(self.nonlinear)
        return data_loss + low_penalty + nonlinear_penalty


def sum_squared_weights(network: nn.Module) -> Tensor:
    """The L2 penalty on the weight matrices. Biases are not penalised."""
    weights = torch.cat([weight.ravel() for weight in network.parameters() if weight.ndim == 2])
    return weights @ weights
