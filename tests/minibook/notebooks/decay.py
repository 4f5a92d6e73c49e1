# %% [markdown]
# # Exponential decay
#
# How much is left after unit time? {glue:text}`left:.1%` of the {glue:text}`label`, as
# {numref}`decay-curve` shows {cite:p}`mini`. Back to {doc}`../book/intro`.

# %% tags=["parameters"]
profile = "laptop"
rate = 1.0
label = "sample"

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np

from mfop.plots.page import glue, show, show_source

# %% [markdown]
# ## The method
#
# $$ u(t) = e^{-\lambda t} $$

# %% tags=["result"]
if rate < 0:
    raise ValueError(f"Expected a rate of 0 or more; got {rate}.")
times = np.linspace(0, 1, 11)
amount = np.exp(-rate * times)
glue(left=amount[-1], falls=amount[-1] < amount[0], label=label)

# %% tags=["hide-input"]
figure, axis = plt.subplots(figsize=(6, 2.5))
axis.plot(times, amount)
show(figure, "decay-curve", rf"The amount $u(t)$ at $\lambda = {rate}$.")

# %% [markdown]
# ## The code

# %% tags=["remove-input"]
show_source(glue)

# %% [markdown]
# ## Exercise
#
# At what time is half left, at a rate of 1?

# %% tags=["solution", "hide-cell"]
half_life = np.log(2)
assert np.isclose(np.exp(-half_life), 0.5)
