# %% [markdown]
# # A primer
#
# ## Operators
#
# A solver turns a *case* (a few parameters, or a whole input function $u$) into a field $s(y)$ over
# space and time. That map from one function to another is an *operator*, $s = G(u)$. Learning it
# pays when you need many cases: one training run then replaces all the later solves.
#
# A DeepONet {cite:p}`lu2021deeponet` uses two networks. The *branch* $B$ reads the case, as its
# parameters or as the values of $u$ at fixed sensors. The *trunk* $T$ reads one point $y$. Then
#
# $$ G(u)(y) \approx \sum_{k=1}^{p} B_k(u)\, T_k(y). $$
#
# The trunk learns $p$ basis functions, and the branch gives a case's coefficients. No grid appears,
# so training data may lie on any points. The weakness is the sum: a front that moves with $u$ needs
# very many fixed basis functions. Two of our papers replace the sum by something nonlinear, a
# {doc}`merge network <../notebooks/merge_networks>` or a
# {doc}`second step <../notebooks/multistep>`.
#
# ## Learning from the equation
#
# A network can be differentiated with respect to $y$, so its output can be put into the equation
# $\mathcal{N}(u, s) = 0$ and its conditions $\mathcal{C}(u, s) = 0$. *Physics-informed* training
# {cite:p}`wang2021` draws random inputs and *collocation points*, and minimises
#
# $$ \operatorname{mean}\, \mathcal{N}(u, G(u))^2 + \lambda \operatorname{mean}\, \mathcal{C}(u, G(u))^2. $$
#
# The weight $\lambda$ balances the two terms.
# This needs no solutions. In return the optimisation is harder, and a small loss does not prove a
# small error: {doc}`jumps <../notebooks/euler>` get smeared, and an equation may have
# {doc}`more than one solution <../notebooks/eikonal>`.
#
# ## Several fidelities
#
# *High-fidelity* data is accurate and expensive: a fine mesh, or an experiment. *Low-fidelity* data is
# approximate and cheap: a coarse mesh, or a fitted trend. It helps as far as it varies from case to case
# in the same way as the truth, even if its values are off.

# %% tags=["remove-input"]
import mfop
from mfop.plots.flow import plot_field_grid
from mfop.plots.page import show
from mfop.plots.style import use_style

use_style()
resolutions = (16, 32, 64, 128)
solutions = [
    mfop.flow.simulate([[1.5, 2.7]], resolution, snapshots=3) for resolution in resolutions
]
snapshots = [solution.values[0, 1] for solution in solutions]
show(
    plot_field_grid([snapshots], [f"{resolution}²" for resolution in resolutions]),
    "fidelities",
    "One flow at $t = 0.5$ s on four grids. The coarse ones are cheap, and wrong in the detail.",
)

# %% [markdown]
# There are three common ways to combine them.
#
# | Way | Idea | In this book |
# |---|---|---|
# | Correct | Learn a scale $\rho$ and a discrepancy $\delta$ in $s_\mathrm{high} = \rho\, s_\mathrm{low} + \delta$, or a nonlinear form of it. The correction is often simpler than the truth. | {doc}`MuFiNNs <../notebooks/flame_geometry>`, and co-kriging in {doc}`fit_table <tables>` |
# | Transfer | Train on the low fidelity, then retrain some layers on the high. | {doc}`../notebooks/transfer` |
# | Train jointly | Give one network both, with an input that says which is which. | {doc}`fit_operator <operators>` |
#
# ## Judging a model
#
# - **Hold out whole cases.** Neighbouring points of one case are nearly copies, so an error on
#   held-out *points* is too optimistic. Keep the held-out cases out of any fitted trend, too.
# - **Run a simple baseline.** With few parameters,
#   {doc}`interpolating between cases <../notebooks/flow_data>` is hard to beat.
# - **Give every method equal time.** Equal epochs favour the method whose epoch does more work.
# - **Repeat over seeds.** A gain smaller than the spread between runs is not yet a gain.
#
# ## Reading a chapter
#
# A paper's chapter has the idea as a picture and as equations, the library's source, and a short
# cell that you can paste into an empty notebook. The evidence, the {ref}`verdicts <verdicts>` and
# exercises follow. The download button at its top gives it as a notebook. Its tables have up to
# three kinds of number:
#
# | Column | Source |
# |---|---|
# | Paper | The paper, on its own data. |
# | Reference | Our committed run records, as a mean ± standard deviation over seeds. |
# | This run | The short run that made the page that you are reading. |
#
# {doc}`choosing` has advice for your own problem, and the {doc}`glossary` defines the book's terms.
