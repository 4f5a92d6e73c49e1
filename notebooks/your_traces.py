# %% [markdown]
# # Your pressure traces
#
# What burning velocity do your closed-vessel explosions have? This page turns each pressure trace
# into $u_{tm}(r)$. Given several turbulence intensities, it also fits $u_{tm}(r, u')$, scores the
# fit on held-out intensities beside simple baselines, and saves it.
#
# ```bash
# mfop run your_traces -p trace shot.csv -p time "t (ms)" -p time_unit ms \
#     -p pressure "p (bar)" -p pressure_unit bar -p reference gauge \
#     -p initial_bar 1.0 -p vessel_radius 0.19 -p gamma 1.38
# ```
#
# For many traces, replace `-p trace` by `-p conditions shots.csv`: a sheet with the columns `file`
# (from the sheet's directory) and `intensity` ($u'$ in m/s). All share a mixture and a vessel.
#
# This report is on {glue:text}`traces_source`.

# %% tags=["parameters"]
profile = "laptop"
seed = 0
trace = ""  # one text or Excel file, or else
conditions = ""  # a sheet of many. With neither: a synthetic example
time = "time"  # two column names, or two column numbers from 1
pressure = "pressure"
intensity = "intensity"
time_unit = ""  # s, ms or us
pressure_unit = ""  # Pa, kPa, MPa, mbar, bar, atm or psi
reference = ""  # the sensor's zero: absolute, gauge, or rise (the level before ignition)
initial_bar = 1.0  # the absolute pressure before ignition
ambient_bar = 1.01325  # added to a gauge trace
peak_bar = 0.0  # the absolute peak pressure, if the traces stop early or saturate. 0: their own
trimmed = False  # true if the traces start after ignition; initial_bar is then taken as exact
pressure_per_volt = 0.0  # in pressure_unit per volt, for a column in V or mV
zero_volts = 0.0  # the voltage at the sensor's zero
time_step = 0.0  # the interval between samples, in time_unit. 0: the file's own times
segment = 0  # which recording to read, from 1, in a file whose time restarts
decimal_mark = ""  # "." or ",". Empty: inferred from the numbers
vessel_radius = 0.0  # m, of the sphere of equal volume
gamma = 1.4  # of the fresh gas
window = [0.3, 0.8]  # in vessel radii
smoothing = 1.0
predict = ""  # a file with the columns radius (in m) and intensity. Empty: a grid over the data
model = ""  # a saved model.mfop, to predict without fitting
results = ""  # a new directory for the result files

# %% tags=["hide-input"]
from IPython.display import display

from mfop.plots.page import glue, show
from mfop.plots.style import use_style
from mfop.plots.tables import format_table
from mfop.reports.display import display_errors, display_results, plot_parity, plot_shots
from mfop.reports.traces import TracesParameters, TracesReport

use_style()
report = TracesReport(TracesParameters.from_namespace(globals()))
glue(traces_source=report.source)

# %% [markdown]
# ## From pressure to velocity
#
# Units and the sensor's zero have no defaults, since a wrong one gives a smooth and wrong curve. A
# run stops unless each trace starts within 5% of `initial_bar` (half a bar if `trimmed`, and never
# more), rises 2 to 15 times, and gives a velocity between 0.02 and 50 m/s. The formula takes the
# burnt mass as linear in pressure, which reads high at small radii: {doc}`the burning velocity
# chapter <burning_velocity>` measures that.
#
# A column's name must agree with the settings: `p (psig)` needs `pressure_unit psi` and
# `reference gauge`, and `p (bara)` needs `reference absolute`. A trace that saturates or stops
# before its peak needs `peak_bar`, and one that starts after ignition needs `trimmed`. A `trimmed`
# trace is least certain at its first radii, where the filters see only one side.
#
# The table shows the initial and peak pressures that were used for each trace. Compare the first
# with the pressure to which you filled the vessel.

# %% tags=["hide-input"]
report.read_data()
if report.shots:
    display(format_table(report.tabulate_shots()))

# %% tags=["hide-input"]
if report.shots:
    show(
        plot_shots(report.shots),
        "your-traces-curves",
        "Each trace as it was read, and its burning velocity.",
    )

# %% [markdown]
# ## Held-out errors
#
# Each curve gives eight radii. All the shots of an intensity are held out together, and the trend
# $u_{tm} \approx \alpha(u')\,r + \beta(u')$ is fitted anew without them. It is quadratic in $u'$,
# so it is used from four intensities up. The errors include the scatter between shots.

# %% tags=["hide-input", "result"]
report.evaluate_methods()
if report.intensity_count > 1:
    glue(traces_mean_velocity=report.held_out.measured.mean())
    glue(traces_linear_error=report.errors["RMS error"].iloc[1])
if report.model is None:
    print("With one intensity there is nothing to fit or to hold out.")
else:
    display_errors(report)

# %% tags=["hide-input"]
if report.intensity_count > 1:
    show(
        plot_parity(report.output_names, report.held_out),
        "your-traces-parity",
        "Predictions of held-out intensities, with 90% bands. A perfect one lies on the line.",
    )

# %% [markdown]
# ## The result files
#
# `velocities.csv` has each trace's $u_{tm}(r)$ in SI units. The saved model is fitted to every
# trace, and `predictions.csv` has its values, their deviations (`std`), and a flag where the radius
# or the intensity lies beyond the measured range.

# %% tags=["hide-input"]
display_results(report, report.write_results())

# %% [markdown]
# (instrument-files)=
# ## Instrument files
#
# Pass the file as the instrument saved it. The reader knows no vendor, only these rules:
#
# | The file has | As from | What to set |
# |---|---|---|
# | Settings above the header, or `#` or `%` before it | LeCroy, COMSOL | Nothing. |
# | Units under the header | Keysight, PicoScope | Units that agree with them. |
# | Volts or millivolts | Any oscilloscope | `pressure_per_volt`, and `zero_volts` if needed. |
# | No header | Tektronix TDS | Column numbers: `-p time 4 -p pressure 5`. |
# | Columns `t` and `T` | | Names in the file's letter case. |
# | An empty or counting time column | LabVIEW, Rigol | `time_unit s`: see below. |
# | No time column | | `-p time ""` if it states an increment, or else `time_step`. |
# | A time column for each channel | LabVIEW | Nothing: the nearest to the left is used. |
# | Segments, each under its own header | LabVIEW | Nothing, if time runs on through them. |
# | A time that restarts | LabVIEW, LeCroy | `segment` to read one, or `time_step` to join them. |
# | Only numbers such as `1,013` | | `decimal_mark`. One `0,013` or `1,5` makes it needless. |
#
# Where the time column is empty or counts samples, time comes from the file's increment, in seconds
# (`Increment`, `Delta_X`, `XInc`, `Sample Interval`, `dt`), and its start (`Start`, `X0`, `XOrg`).
# A sensor that gives 1 to 5 V over 0 to 20 bar takes `-p pressure_unit bar -p pressure_per_volt 5
# -p zero_volts 1`. Binary formats, such as TDMS, must be exported as text first.
# The tests use synthetic traces in these layouts, and not files from the instruments themselves.
#
# ## Use the model again
#
# ```bash
# mfop run your_traces -p model DIRECTORY/model.mfop -p predict more.csv
# ```
#
# In Python, `mfop.load("model.mfop").predict([[0.1, 2.5]], return_std=True)` gives $u_{tm}$ at
# $r$ = 0.1 m and $u'$ = 2.5 m/s.
