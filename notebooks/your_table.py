# %% [markdown]
# # Your table
#
# **{glue:text}`table_summary`**
#
# This report is on {glue:text}`table_source`. It scores `fit_table` on held-out rows of a CSV or
# Excel file, fits every row, shows which inputs matter, and ends with the next runs to make.
#
# ```bash
# mfop run your_table -p table runs.xlsx -p inputs "speed,load,alloy" -p outputs wear \
#     -p hold_out_by batch -p low coarse.csv,fine.csv -p costs 1,5,50 -p predict new.csv
# ```

# %% tags=["parameters"]
profile = "laptop"
seed = 0
table = ""  # CSV or Excel; "book.xlsx#Runs" picks a sheet. Empty: a synthetic example
inputs = ""  # column names between commas; put one that holds a comma in double quotes
outputs = ""  # they may be missing in some rows
categories = ""  # numeric inputs that are labels, as in rig 1, 2, 3
noise = ""  # for each output, the column of its known standard deviation
decimal_mark = ""  # "." or ",". Empty: inferred from the numbers
hold_out_by = ""  # rows that share a value here are held out together. Empty: equal inputs
folds = 8  # at most this many fits share the groups between them
low = ""  # low-fidelity files between commas, coarsest first, or else
trend = ""  # linear_in_radius, linear_in_time or log_quadratic
predict = ""  # a file with the input columns. Empty: the table's own rows
candidates = ""  # a file of possible runs. Empty: a design over the data
run_count = 5  # how many of them to suggest
costs = ""  # of a run at each fidelity, coarsest first. Empty: high only
model = ""  # a saved model.mfop, to predict without fitting
results = ""  # a new directory for the result files

# %% tags=["hide-input"]
from mfop.plots.page import glue, show
from mfop.plots.style import use_style
from mfop.plots.tables import format_table
from mfop.reports.display import display_errors, display_results, plot_parity
from mfop.reports.report import FLAG_COLUMN
from mfop.reports.table import TableParameters, TableReport
from mfop.reports.table_display import (
    display_next_runs,
    display_sobol_indices,
    plot_main_effects,
    summarize_errors,
)

use_style()
report = TableReport(TableParameters.from_namespace(globals()))
columns = report.read_data()
report.evaluate_methods()
glue(table_source=report.source, table_summary=summarize_errors(report))

# %% [markdown]
# ## Held-out errors
#
# Each group is predicted by a fit that never saw it, and the trend and every scaler are fitted anew
# without it. A low-fidelity file is used whole, as it will be when you predict. Hold out by what
# will be new when you use the model, such as the batch or the operating point: rows from one curve
# flatter each other. Trust `fit_table` as far as it beats the baselines, and its error bars if
# about 90% of the rows fall within the band.
#
# A group is scored only if three values remain to fit. A category that is held out whole is
# predicted as the average of the others.

# %% tags=["hide-input", "result"]
if report.is_example:
    glue(table_linear_error=report.errors.query("Method == 'Linear fit'")["RMS error"].iloc[0])
    glue(table_within_a_tenth=report.errors["Relative L2 (%)"].iloc[0] < 10)
display_errors(report)

# %% tags=["hide-input"]
if not (report.is_loaded or report.errors.empty):
    show(
        plot_parity(report.output_names, report.held_out),
        "your-table-parity",
        "Held-out predictions with their 90% bands. A perfect one lies on the line.",
    )

# %% [markdown]
# ## The data
#
# Check these values: they are what was read. Semicolons, decimal commas, a title above the header,
# units under it, empty rows and other letter case all make no difference. An input of text is a
# set of categories. A low-fidelity file has the same columns. An output may be empty, `n/a` or
# `NaN` in some rows, or throughout a low-fidelity file.
# A missing input, or a number such as 1,234 that the file does not settle, stops the run with its
# line.

# %% tags=["hide-input"]
format_table(columns)

# %% [markdown]
# ## The model and its predictions
#
# The saved model is fitted to every row. A new measurement should fall within 1.645 deviations
# (`std`) of the prediction nine times in ten, and the true value within 1.645 `noise-free std`.
# A row is flagged where an input lies beyond the measured range; one inside every range can still
# be far from any measurement.

# %% tags=["hide-input", "result"]
predictions = report.write_results()
glue(table_flagged=(predictions[FLAG_COLUMN] != "").sum())
display_results(report, predictions)

# %% [markdown]
# To use the model again:
#
# ```bash
# mfop run your_table -p model DIRECTORY/model.mfop -p predict more.csv
# ```
#
# In Python, `mfop.load("model.mfop").predict(x, return_std=True)` takes a DataFrame with these
# input columns, or an array in the order above. {doc}`The page on tables <../book/tables>`
# describes `fit_table` and the three trends.
#
# ## Which inputs matter
#
# A Sobol index is the share of the prediction's variance that an input causes, when all inputs vary
# independently and evenly over their ranges in your files. Where the two shares differ, the input's
# effect depends on the others. They describe the model, so they are as good as the errors above.

# %% tags=["hide-input"]
display_sobol_indices(report)

# %% tags=["hide-input"]
show(
    plot_main_effects(report),
    "your-table-effects",
    "Main effects: the prediction against one input, averaged over the others. The band is the "
    "average 90% band of the noise-free value, so it is at least as wide as that of the average.",
)

# %% [markdown]
# ## The next runs to make
#
# These candidates, in this order, remove the most of the model's variance over all candidates, or
# with `costs` the most for their cost. Each one allows for those above it, so make them as a batch,
# add the rows to your files, and run this page again. They improve the model everywhere, and do not
# seek an optimum. If only some settings are possible, list them in a file of `candidates`.
# The fidelity `low 1` is the first of the `low` files.

# %% tags=["hide-input"]
display_next_runs(report)
