"""Laminar properties of the synthetic campaign's mixtures, from Cantera (the `chemistry` extra).

`python -m mfop.papers.flame.chemistry` rewrites `mixtures.csv` in about two minutes.
"""

import csv
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

MIXTURES_PATH = Path(__file__).with_name("mixtures.csv")
_MECHANISMS = {"CH4": "gri30.yaml", "H2": "h2o2.yaml"}


class Condition(NamedTuple):
    """A case's fuel, equivalence `ratio`, `temperature` in K and pressure in `bar`."""

    case: str
    fuel: str
    ratio: float
    temperature: float
    bar: float


class _PlanarFlame(NamedTuple):
    speed: float
    thickness: float


# The paper fixes only which quantities vary between the cases.
CONDITIONS = [
    Condition("I", "CH4", 0.7, 300, 1),
    Condition("II", "CH4", 0.8, 365, 1),
    Condition("III", "CH4", 0.9, 365, 5),
    Condition("IV", "CH4", 1.2, 300, 5),
    Condition("V", "H2", 0.5, 365, 5),
    Condition("VI", "H2", 0.6, 365, 5),
    *[Condition("VII", "H2", 0.55, 365, bar) for bar in (1, 3, 5, 7, 10)],
]


def compute_laminar_properties(condition: Condition) -> dict[str, float]:
    """Solve a planar flame in air and a constant-volume equilibrium. SI units, except peak_bar."""
    import cantera

    gas = cantera.Solution(_MECHANISMS[condition.fuel])
    gas.set_equivalence_ratio(condition.ratio, condition.fuel, "O2:1, N2:3.76")
    gas.TP = condition.temperature, condition.bar * 1e5
    unburnt_state = gas.state
    unburnt_density = gas.density
    gamma = gas.cp / gas.cv
    diffusivity = gas.thermal_conductivity / (unburnt_density * gas.cp)
    deficient_reactant = condition.fuel if condition.ratio <= 1 else "O2"
    lewis = diffusivity / gas.mix_diff_coeffs[gas.species_index(deficient_reactant)]

    def solve_flame(pressure_ratio: float) -> _PlanarFlame:
        """The flame after an isentropic compression, as in a closed vessel."""
        gas.state = unburnt_state
        gas.SP = gas.s, pressure_ratio * gas.P
        flame: Any = cantera.FreeFlame(gas, width=0.02)
        flame.set_refine_criteria(ratio=3, slope=0.05, curve=0.1)
        flame.solve(loglevel=0, auto=True)
        max_gradient = (np.diff(flame.T) / np.diff(flame.grid)).max()
        return _PlanarFlame(flame.velocity[0], (flame.T[-1] - flame.T[0]) / max_gradient)

    initial_flame = solve_flame(1)
    compressed_flame = solve_flame(2)

    gas.state = unburnt_state
    gas.equilibrate("HP")
    expansion = unburnt_density / gas.density
    gas.state = unburnt_state
    gas.equilibrate("UV")
    return {
        "laminar_speed": initial_flame.speed,
        "speed_exponent": math.log2(compressed_flame.speed / initial_flame.speed),
        "thickness": initial_flame.thickness,
        "diffusivity": diffusivity,
        "lewis": lewis,
        "expansion": expansion,
        "gamma": gamma,
        "peak_bar": gas.P / 1e5,
    }


def write_mixtures() -> None:
    """Write each of `CONDITIONS` and its properties to `MIXTURES_PATH`."""
    rows = []
    for condition in CONDITIONS:
        row = condition._asdict()
        for name, value in compute_laminar_properties(condition).items():
            row[name] = f"{value:.4g}"
        rows.append(row)
    with MIXTURES_PATH.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    write_mixtures()
