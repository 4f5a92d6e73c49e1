"""Pairs of an accurate and a cheap function, for `table.py`. All are synthetic.

Each takes one array for each input, and returns the high fidelity and then the low one. The cheap
one is a textbook approximation, a coarse discretisation, or the same formula with other constants.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import cos, exp, log10, pi, sin, sqrt, tanh


class FunctionPair(NamedTuple):
    evaluate: Callable
    bounds: np.ndarray  # (2, inputs)


FUNCTIONS = {}


def register_function(*ranges):
    def register(function):
        name = function.__name__.removeprefix("compute_").replace("_", " ")
        FUNCTIONS[name] = FunctionPair(function, np.array(ranges, float).T)
        return function

    return register


def integrate_euler(compute_rates, state, duration, step_count):
    for _ in range(step_count):
        state = state + duration / step_count * np.array(compute_rates(*state))
    return state


@register_function((4e3, 1e6), (1e-5, 0.02))
def compute_pipe_friction(reynolds, roughness):
    root = 7.0
    for _ in range(30):
        root = -2 * log10(roughness / 3.7 + 2.51 * root / reynolds)
    return root**-2, 0.11 * (roughness + 68 / reynolds) ** 0.25


@register_function((320, 500), (0.15, 1.5))
def compute_gas_pressure(temperature, volume):
    ideal = 0.08314 * temperature
    return ideal / (volume - 0.0427) - 3.64 / volume**2, ideal / volume


@register_function((20, 80), (0.3, 1.2), (0.001, 0.02))
def compute_projectile_distance(speed, angle, drag):
    def compute_rates(x, u, w):
        return u, -drag * np.hypot(u, w) * u, -9.81 - drag * np.hypot(u, w) * w

    state = np.array([0 * speed, speed * cos(angle), speed * sin(angle)])
    return [integrate_euler(compute_rates, state, 3, count)[0] for count in (400, 8)]


@register_function((0.3, 2.5), (0.5, 2), (0.05, 0.6))
def compute_pendulum_angle(amplitude, length, damping):
    def solve(restoring):
        def compute_rates(angle, rate):
            return rate, -damping * rate - 9.81 / length * restoring(angle)

        return integrate_euler(compute_rates, np.array([amplitude, 0 * amplitude]), 1, 400)[0]

    return solve(sin), solve(lambda angle: angle)


@register_function((0.4, 1.8), (0.12, 0.5))
def compute_resonance_gain(frequency, damping):
    return [1 / np.hypot(1 - (k * frequency) ** 2, 2 * damping * frequency) for k in (1, 0.95)]


@register_function((0.01, 0.1), (10, 200), (20, 400), (0.001, 0.005))
def compute_fin_heat(length, convection, conductivity, thickness):
    rate = sqrt(2 * convection / (conductivity * thickness))
    scale = conductivity * thickness * rate
    return scale * tanh(rate * (length + thickness / 2)), scale * (1 - exp(-rate * length))


@register_function((320, 400), (1, 20), (0.5, 2))
def compute_reactor_yield(temperature, duration, catalyst):
    first = 0.2 * catalyst * exp(5000 * (1 / 360 - 1 / temperature))
    second = 0.03 * exp(7000 * (1 / 360 - 1 / temperature))
    decay = exp(-first * duration)
    return first / (second - first) * (decay - exp(-second * duration)), 1 - decay


@register_function((0, 18), (4, 12), (0.1, 0.6))
def compute_wing_lift(angle, aspect_ratio, mach):
    linear = 0.11 * (angle + 2) / (1 + 2 / aspect_ratio)
    return linear / sqrt(1 - mach**2) * (
        1 - 0.35 / (1 + exp(0.7 * (15 - 5 * mach - angle)))
    ), linear


@register_function((0.6, 1.4), (300, 600), (1, 10))
def compute_flame_speed(ratio, temperature, pressure):
    heating = temperature / 298
    high = (0.36 - 1.1 * (ratio - 1.08) ** 2) * heating ** (2.18 - 0.8 * (ratio - 1))
    low = 0.4 * exp(-5 * (ratio - 1.05) ** 2) * heating**2 / pressure**0.3
    return high * pressure ** (-0.16 + 0.22 * (ratio - 1)), low


@register_function((0.2, 5), (0.1, 1), (1, 4))
def compute_exchanger_effectiveness(units, capacity_ratio, fouling):
    units = units / (1 + 0.1 * fouling)
    high = 1 - exp(units**0.22 / capacity_ratio * (exp(-capacity_ratio * units**0.78) - 1))
    return high, units / (1 + units * (1 + capacity_ratio) / 2)


@register_function((0.1, 10), (0, 5), (5, 9))
def compute_enzyme_rate(substrate, inhibitor, acidity):
    activity = 1 / (1 + 10 ** (6 - acidity) + 10 ** (acidity - 8))
    high = activity * substrate / (1 + inhibitor + substrate + substrate**2 / 15)
    return high, exp(-((acidity - 7) ** 2) / 3) * substrate / (1.5 + inhibitor + substrate)


@register_function((0.1, 0.8), (0.5, 3), (0.2, 1), (50, 200))
def compute_crack_intensity(depth, width, bending, stress):
    nominal = stress * sqrt(pi * depth * width)
    shape = 1.12 - 0.23 * depth + 10.6 * depth**2 - 21.7 * depth**3 + 30.4 * depth**4
    return nominal * shape * (1 + bending * (1 - depth)), nominal * (1 + bending) / (1 - depth)


@register_function((50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300))
def compute_circuit_voltage(first, second, feedback, collector, emitter, gain):
    base, load = 12 * second / (first + second), gain * (emitter + 9)
    high = (base + 0.74) * load + 11.35 * feedback + 0.74 * feedback * load / collector
    return high / (load + feedback), base + 0.5 * feedback / collector


@register_function((30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000), (9e4, 1.1e5))
def compute_piston_period(mass, area, initial_volume, stiffness, pressure):
    force = pressure * area + 19.62 * mass - stiffness * initial_volume / area
    energy = 0.84 * pressure * initial_volume
    volume = area / (2 * stiffness) * (sqrt(force**2 + 4 * stiffness * energy) - force)
    return [
        2 * pi * sqrt(mass / (stiffness + area**2 * energy / value**2))
        for value in (volume, 0.7 * volume + 0.3 * initial_volume)
    ]


@register_function((0, 3), (0, 3), (0.3, 1), (0.3, 1))
def compute_arm_reach(elbow, wrist, first, second):
    def compute_reach(hand):
        x = 1 + first * cos(elbow) + hand * cos(elbow + wrist)
        return np.hypot(x, first * sin(elbow) + hand * sin(elbow + wrist))

    return compute_reach(second), compute_reach(0.5)


@register_function(*[(0, 1)] * 5)
def compute_friedman(a, b, c, d, e):
    high = 10 * sin(pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return high, 8 * sin(pi * a * b) + 12 * (c - 0.4) ** 2 + 11 * d


@register_function(*[(-pi, pi)] * 3)
def compute_ishigami(a, b, c):
    return [sin(a) + p * sin(b) ** 2 + q * c**4 * sin(a) for p, q in ((7, 0.1), (6, 0.08))]


@register_function((0, 1), (0, 1))
def compute_franke(a, b):
    a, b = 9 * a, 9 * b
    low = 0.75 * exp(-((a - 2) ** 2 + (b - 2) ** 2) / 4) + 0.5 * exp(
        -((a - 7) ** 2 + (b - 3) ** 2) / 4
    )
    background = 0.75 * exp(-((a + 1) ** 2) / 49 - (b + 1) / 10)
    return low + background - 0.2 * exp(-((a - 4) ** 2) - (b - 7) ** 2), low


@register_function(*[(-2, 2)] * 3)
def compute_rosenbrock(a, b, c):
    high = sum(100 * (q - p**2) ** 2 + (1 - p) ** 2 for p, q in ((a, b), (b, c)))
    low = sum(50 * (q - p**2) ** 2 + (2 + p) ** 2 for p, q in ((a, b), (b, c)))
    return high, low - 0.5 * (a + b + c)


@register_function((0, 1), (0, 1))
def compute_squared_wave(a, b):
    low = sin(2 * pi * a + 2 * b)
    return (a + 0.3 * b - 1.5) * low**2, low


@register_function((0, 1), (0, 1))
def compute_lim(a, b):
    high = ((30 + 5 * a * sin(5 * a)) * (4 + exp(-5 * b)) - 100) / 6
    return high, 3 + 3 * a * sin(5 * a) + 4 * (1 - b) ** 3


@register_function(*[(0, 1)] * 3)
def compute_dette(a, b, c):
    valley = (a - 2 + 8 * b - 8 * b**2) ** 2
    high = 4 * valley + (3 - 4 * b) ** 2 + 16 * sqrt(c + 1) * (2 * c - 1) ** 2
    return high, 3 * valley + 18 * (2 * c - 1) ** 2 - 4 * b


@register_function((0.05, 1), (0.1, 0.9), (0.5, 10))
def compute_slab_temperature(duration, position, source):
    def sum_modes(count):
        modes = pi * np.arange(1, 2 * count, 2)[:, None]
        return (4 / modes * sin(modes * position) * exp(-0.3 * modes**2 * duration)).sum(0)

    return sum_modes(20) + 0.1 * source * position * (1 - position), sum_modes(1)


@register_function((0.5, 4), (0.1, 0.4), (0.001, 0.05))
def compute_epidemic_size(contact, recovery, initial):
    def compute_rates(healthy, ill):
        return -0.25 * contact * healthy * ill, (0.25 * contact * healthy - recovery) * ill

    state = np.array([1 - initial, initial])
    return [1 - integrate_euler(compute_rates, state, 20, count)[0] for count in (400, 10)]
