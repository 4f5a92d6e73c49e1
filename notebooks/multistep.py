# %% [markdown]
# # The multi-step network
#
# What does the multi-step paper ({cite:year}`multistep2024`) change in a physics-informed DeepONet,
# and why might that help? It passes the DeepONet's output through one more network, and takes a
# second dot product. A smooth first step can then place a steep front, at the cost of a slower
# training step.

# %% tags=["parameters", "remove-cell"]
profile = "laptop"

# %% tags=["remove-input"]
from mfop.nets import deeponet
from mfop.plots import physics, physics_diagrams
from mfop.plots.page import glue, show, show_source
from mfop.plots.style import use_style

use_style()
show(
    physics_diagrams.draw_multistep_overview(),
    "multistep-networks",
    "The baseline, and the paper's network. The orange boxes are new. Both steps use the same "
    "trunk.",
)

# %% [markdown]
# ## The two networks
#
# We want the *solution operator* of a differential equation: the map from an input $u$, such as a
# coefficient, to the solution $s$. The input is given by its values $u(x_1), \dots, u(x_m)$ at $m$
# fixed *sensors*, and $y$ is a point of the domain, such as $(x, t)$.
#
# A DeepONet has two multilayer perceptrons (MLPs), each with $p$ outputs. The *trunk* $T$ reads the
# point, and gives $p$ basis functions. The *branch* $B$ reads the sensors, and gives their
# coefficients (the paper's Eq. 9, in our notation):
#
# $$ G(u)(y) = \sum_{k=1}^{p} B_k(u)\, T_k(y). $$
#
# Trained on the equation in place of data, this is **PIDeepONet** {cite:p}`wang2021`, the paper's
# baseline. **MulSPIDeepONet** treats $G$ as a hidden variable. A third MLP, the *transition
# network* $H$, turns that one number into $p$ new coefficients for the same basis (Eq. 10):
#
# $$ F(u)(y) = \sum_{k=1}^{p} H_k\big(G(u)(y)\big)\, T_k(y). $$
#
# Nothing asks $G$ to resemble the solution: the three networks train together on a loss of $F$. For
# a system of $c$ unknown fields, or *channels*, $B$ and $H$ each have $c$ groups of $p$ outputs, so
# that $G$ and $F$ have $c$ values, and $H$ reads all $c$ values of $G$.
#
# ## Why it might help
#
# In Eq. 9 the basis functions do not depend on $u$. A front whose position depends on $u$ must be
# assembled from many of them, whose ripples have to cancel. In Eq. 10 the coefficients vary from
# point to point, and a front can be a steep function of a smooth one. Take
#
# $$ s = \tanh 10\,(x + 0.5 - ut), $$
#
# which moves at a constant speed $u$. Three basis functions give it exactly: $T = (1, x, t)$,
# $B = (0.5, 1, -u)$ and $H = (\tanh 10G, 0, 0)$.

# %% tags=["remove-input"]
show(
    physics_diagrams.plot_two_steps(),
    "multistep-steps",
    "That construction at $t = 1$. The first step says where the front is, and the second gives "
    "its shape.",
)

# %% [markdown]
# This argument is ours. The paper gives three of its own: the second step mixes branch and trunk
# more closely, it brings the point back in near the output, and $G$ is a latent variable that acts
# as an information bottleneck. We see three reasons for caution.
#
# - **The bottleneck can also lose information.** At a given point, all that $F$ knows of $u$ is
#   $G$.
# - **It is slower.** $B$ runs once for each input, and $T$ once for each point. $H$ runs for every
#   pair of the two.
# - **Two of the paper's three problems have no front that depends on $u$.** In
#   {doc}`the Euler problem <euler>` and {doc}`the eikonal problem <eikonal>`, two basis functions
#   give the solution exactly. A gain there would come from sharpening a fixed jump or tip more
#   easily, and not from this argument.
#
# ## The physics-informed loss
#
# Neither network is shown a solution. Write the equation as $\mathcal{N}(u, s) = 0$. Automatic
# differentiation gives the derivatives of $F$ with respect to $y$, so we can put $F$ into
# $\mathcal{N}$. What remains is the *residual*.

# %% tags=["remove-input"]
show(
    physics_diagrams.draw_physics_loss(),
    "multistep-loss",
    "One training step. Both sets of points are random, and so are the inputs $u$.",
)

# %% [markdown]
# For $N$ inputs $u^i$, with $Q$ random *collocation points* $y_j$ inside the domain (Eq. 12),
#
# $$
# L_\text{physics} = \frac{1}{NQ} \sum_{i,j}
# |\mathcal{N}(u^i, F(u^i)(y_j))|^2 .
# $$
#
# The initial and boundary conditions give the solution's values $g^i_j$ at $P$ other points $z_j$
# (Eq. 13):
#
# $$
# L_\text{operator} = \frac{1}{NP} \sum_{i,j}
# \big|F(u^i)(z_j) - g^i_j\big|^2 .
# $$
#
# Adam minimises their sum (Eq. 11),
#
# $$ L = L_\text{physics} + \lambda L_\text{operator}, $$
#
# where the weight $\lambda$ is our addition: Eq. 11 has none, so there $\lambda = 1$. PIDeepONet
# has the same loss, with $G$ for $F$.
#
# ## The library's network
#
# Both networks are a `DeepONet`, and differ in their `merge`. PIDeepONet's is a `DotProduct`, with
# no bias. A *case* is one input $u$. The branch's output has the shape (cases, 1, channels × $p$),
# where `_add_point_dimension` inserts the 1. The trunk's is (cases, points, $p$), with a first
# dimension of 1 if the cases share their points.

# %% tags=["remove-input"]
show_source(deeponet.DeepONet, deeponet.DotProduct, deeponet.MultiStep)

# %% [markdown]
# ## Build and train it
#
# This cell needs only torch and Matplotlib. It learns the front above for every speed $u$ between
# 0 and 1, from $s_t + u\,s_x = 0$, the initial condition at $t = 0$, and the inflow $s = -1$ at
# $x = -1$. The input is one number, so there is one sensor.

# %% tags=["standalone"]
import matplotlib.pyplot as plt
import torch
from torch.nn import Linear, ModuleList, Sequential, Tanh


def predict(u, x, t):  # each is (rows, 1), and a row is one speed at one point
    basis = trunk(torch.cat([x, t], dim=1))
    first_step = (branch(u) * basis).sum(dim=1, keepdim=True)  # G, Eq. 9
    return (transition(first_step) * basis).sum(dim=1, keepdim=True)  # F, Eq. 10


def train(predict, networks, step_count=600):
    optimiser = torch.optim.Adam(ModuleList(networks).parameters(), fused=True)
    for step in range(step_count):
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / step_count)
        u, t, unit_x = torch.rand(3, 128, 1, requires_grad=True)
        x = 2 * unit_x - 1
        s_x, s_t = torch.autograd.grad(predict(u, x, t).sum(), (x, t), create_graph=True)
        initial = predict(u, x, torch.zeros_like(t)) - torch.tanh(10 * (x + 0.5))
        inflow = predict(u, -torch.ones_like(x), t) + 1
        optimiser.zero_grad()
        ((s_t + u * s_x) ** 2 + initial**2 + inflow**2).mean().backward()  # Eqs. 11-13
        optimiser.step()


torch.manual_seed(0)
branch = Sequential(Linear(1, 32), Tanh(), Linear(32, 16))
trunk = Sequential(Linear(2, 32), Tanh(), Linear(32, 32), Tanh(), Linear(32, 16))
transition = Sequential(Linear(1, 32), Tanh(), Linear(32, 16))
train(predict, [branch, trunk, transition])

x, ones = torch.linspace(-1, 1, 200)[:, None], torch.ones(200, 1)
for u in (0.1, 0.5, 0.9):
    plt.plot(x, predict(u * ones, x, ones).detach(), x, torch.tanh(10 * (x + 0.5 - u)), "k:")
_ = plt.gca().set(xlabel="x", ylabel="s at t = 1", title="Three speeds; dotted is exact")

# %% tags=["remove-input", "result"]
glue(demo_error=(predict(0.5 * ones, x, ones).detach() - torch.tanh(10 * x)).abs().mean())

# %% [markdown]
# ## What the second step costs
#
# These are the paper's layer sizes (its Tables 1, 4 and 6), from input to output; 100×6 is six
# layers of 100. It removes layers to make room for the transition network. Our hidden layers use
# tanh, which the paper does not state, and each output layer is linear. The time is that of
# one training step of 512 pairs of input and point on one CPU core, in the fastest recorded run.

# %% tags=["hide-input"]
physics.create_network_table()

# %% [markdown]
# (multistep-protocol)=
# ## How we compare them
#
# The next three chapters test whether the second step repays that cost, on
# {doc}`advection <advection>`, {doc}`the Euler equations <euler>` and
# {doc}`the eikonal equation <eikonal>`. Both networks have the sizes above, and the same steps,
# batches and seeds, so their runs are *paired* by seed. The {term}`trivial baseline` is *the mean
# solution* of 100 other inputs. There are two {term}`recipes <recipe>`, and all our records are
# from the second.
#
# **The `paper` {term}`profile`** is the paper's protocol, where its text gives one. Each chapter
# lists the departures on its own problem. Two apply to all three problems, and to the CPU recipe
# too:
#
# - Points are drawn anew at each step, from a randomly shifted Sobol sequence, which covers the
#   domain more evenly than independent points. The inputs of a batch share them.
# - Each residual and each condition has its own mean square, and the loss is their sum.
#
# **The CPU recipe** has a *base budget* of about 20 {term}`core-seconds <core-second>` for the
# multi-step network, and every verdict is at that budget. To train at all in that time, it departs
# further, for both networks alike:
#
# - **Batch size.** A step has 512 pairs of input and collocation point, where the `paper` profile
#   has 10,000 or more.
# - **Normalisation.** The branch reads the inputs' principal components. The points, the outputs
#   and each term of the loss are scaled to a size of about 1.
# - **Schedule.** The learning rate rises over the first 3% of the steps, and then falls linearly to
#   zero. In the runs behind the verdicts its peak is 0.001, tuned for neither network.
#
# Where a figure shows time, it is the run's steps times the time of a step in the table above, so
# that runs from different machines compare.
#
# (multistep-metrics)=
# ### The measures of error
#
# For one input, let $e$ be the prediction's error and $s$ the exact solution, with means taken over
# a grid. We then average each measure over 100 unseen inputs. The threshold in rMAE is ours, as $s$
# can be zero. So is reading Eq. 16's undefined "average" as the mean of $|s|$.
#
# | Measure | Definition |
# |---|---|
# | MAE (Eq. 14) | $\operatorname{mean} \lvert e \rvert$ |
# | rMAE (Eq. 15) | $\operatorname{mean} \lvert e / s \rvert$, over $\lvert s \rvert > 0.01$ |
# | rRMSE (Eq. 16) | RMSE over $\operatorname{mean} \lvert s \rvert$ |
# | RMSE (Eq. 17) | $\sqrt{\operatorname{mean} e^2}$; the paper's "L2 norm error" |
# | Relative L2 | RMSE over $\sqrt{\operatorname{mean} s^2}$ |
#
# ## Exercises
#
# **1. Remove the second step.** Write `predict` for PIDeepONet, with one more layer in the branch
# so that it has at least as many parameters. Before you train it, guess its error beside the
# multi-step network's.

# %% tags=["solution", "hide-cell"]
torch.manual_seed(0)
deep_branch = Sequential(Linear(1, 32), Tanh(), Linear(32, 32), Tanh(), Linear(32, 16))
new_trunk = Sequential(Linear(2, 32), Tanh(), Linear(32, 32), Tanh(), Linear(32, 16))


def predict_deeponet(u, x, t):
    return (deep_branch(u) * new_trunk(torch.cat([x, t], dim=1))).sum(dim=1, keepdim=True)


train(predict_deeponet, [deep_branch, new_trunk])

u, t, unit_x = torch.rand(3, 10_000, 1)
x = 2 * unit_x - 1
exact = torch.tanh(10 * (x + 0.5 - u * t))
deeponet_error = (predict_deeponet(u, x, t) - exact).abs().mean().item()
multistep_error = (predict(u, x, t) - exact).abs().mean().item()
print(f"Mean absolute error: PIDeepONet {deeponet_error:.3f}, multi-step {multistep_error:.3f}")
# We chose this problem to suit the second step, and tuned neither network. It shows the
# mechanism, and is no evidence for the paper's claim.
assert deeponet_error > 3 * multistep_error

# %% [markdown]
# **2. Is the basis too small?** Put the exact solutions for many speeds in the rows of a matrix.
# The norm of its singular values after the first $p$, over the norm of them all, is the least
# relative error that any DeepONet with $p$ basis functions can have on them. Compute that for
# $p = 3$ and $p = 16$. Does it explain exercise 1?

# %% tags=["solution", "hide-cell"]
speeds = torch.linspace(0, 1, 100)[:, None]
x, t = torch.cartesian_prod(torch.linspace(-1, 1, 100), torch.linspace(0, 1, 20)).T
solutions = torch.tanh(10 * (x + 0.5 - speeds * t))  # (speeds, points)
singular_values = torch.linalg.svdvals(solutions)
least_errors = {p: singular_values[p:].norm() / singular_values.norm() for p in (3, 16)}
print(f"Least relative error: {least_errors[3]:.1%} for p = 3, {least_errors[16]:.3%} for p = 16")
# Three terms are far too few, where the multi-step network needs no more. But 16 would do, so
# PIDeepONet's error in exercise 1 is one of training: it has not found those 16 functions yet.
assert least_errors[3] > 0.05 and least_errors[16] < 0.002

# %% [markdown]
# **3. Share the points.** It is faster to give all inputs the same points, so that the trunk runs
# once. Suppose that one `x` serves two speeds. What does `torch.autograd.grad(s.sum(), x)` return?

# %% tags=["solution", "hide-cell"]
x = torch.linspace(-1, 1, 50)[:, None].requires_grad_()
t = torch.ones_like(x)
slow, fast = (predict(torch.full_like(x, speed), x, t) for speed in (0.2, 0.8))
(shared_gradient,) = torch.autograd.grad(torch.cat([slow, fast]).sum(), x, retain_graph=True)
(slow_gradient,) = torch.autograd.grad(slow.sum(), x)
(fast_gradient,) = torch.autograd.grad(fast.sum(), x)
# It returns the sum of the two slopes, so the residual would be wrong, with no error message.
# Give each input its own points, as above, or differentiate in forward mode, as fit_physics does.
assert torch.allclose(shared_gradient, slow_gradient + fast_gradient, atol=1e-3)
