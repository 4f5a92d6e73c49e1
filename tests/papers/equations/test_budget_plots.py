"""The figures and tables of the training budgets show exactly the runs that have records."""

from types import SimpleNamespace

import matplotlib.pyplot as plt
import pytest
from IPython.display import Markdown

from mfop.papers.equations import budgets
from mfop.plots import physics_budgets

BASE_STEPS = 2300  # of the eikonal problem
BEST_RATES = {"deeponet": 1e-3, "multistep": 3e-3}
STEP_SECONDS = {"deeponet": 0.01, "multistep": 0.03, "modulated": 0.02}


def use_synthetic_records(monkeypatch, *, has_search, max_steps):
    """At its best rate, PIDeepONet's error is 1 / steps, and the other network's is half that."""

    def load_records(experiment):
        if not hasattr(experiment, "recipe"):  # the trivial baseline
            return [SimpleNamespace(seed=0, scores={"rmse": 1.0}, diverged=False)]
        is_search = experiment.split == "validation"
        if (is_search and not has_search) or (not is_search and experiment.steps > max_steps):
            return []
        kind = experiment.recipe.layout.kind
        error = 1 / experiment.steps
        if kind == "multistep":
            error /= 2
        if experiment.recipe.optimiser.rate != BEST_RATES.get(kind):
            error *= 10
        fields = {"diverged": False, "training_seconds": experiment.steps * STEP_SECONDS[kind]}
        return [SimpleNamespace(seed=seed, scores={"rmse": error}, **fields) for seed in range(3)]

    for module in (budgets, physics_budgets):
        monkeypatch.setattr(module, "recorded", load_records)


def test_without_a_search_only_the_fixed_rate_is_shown(monkeypatch):
    use_synthetic_records(monkeypatch, has_search=False, max_steps=4 * BASE_STEPS)
    pairs = physics_budgets.list_recorded_pairs("eikonal")
    assert [pair.training for pair in pairs] == ["fixed-rate"]
    assert isinstance(physics_budgets.create_search_table("eikonal"), Markdown)


def test_tables_have_the_selected_rates_and_every_recorded_budget(monkeypatch):
    use_synthetic_records(monkeypatch, has_search=True, max_steps=40_000)
    search = physics_budgets.create_search_table("eikonal").data.set_index("Learning rate")
    selected_rates = [search.index[search[name].str.contains("selected")].item() for name in search]
    assert selected_rates == ["0.001", "0.003"]

    table = physics_budgets.create_budget_table("eikonal").data
    budget_texts = [text.split()[0] for text in table["Training"][:-1]]
    assert budget_texts == ["2,300", "2,300", "9,200", "36,800", "40,000"]
    reductions = [text.split("cut: ")[1].split()[0] for text in table["MulSPIDeepONet"]]
    assert reductions == ["−400.0%", "50.0%", "50.0%", "50.0%", "−400.0%", "36.5%"]


def test_the_time_axis_uses_each_networks_own_step_time(monkeypatch):
    use_synthetic_records(monkeypatch, has_search=True, max_steps=4 * BASE_STEPS)
    figure = physics_budgets.plot_budget_curves("eikonal")
    plt.close(figure)
    label = "MulSPIDeepONet, selected learning rates"
    step_line, time_line = (
        next(line for line in axis.lines if line.get_label() == label) for axis in figure.axes
    )
    assert list(step_line.get_xdata()) == [2300, 9200]
    assert time_line.get_xdata() == pytest.approx([69, 276])
    assert time_line.get_ydata() == pytest.approx([1 / 4600, 1 / 18_400])
