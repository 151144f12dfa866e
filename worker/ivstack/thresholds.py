"""Every number that decides a verdict or a design, with its reason.

Rounding errors are set in `numerics`, and a learner's own settings in its file.
"""

# The verdict

# An instrument has collapsed if a fit leaves less than this share of what a linear fit leaves. A
# sound instrument that the controls explain by 90% leaves 0.1 or more.
COLLAPSED = 0.02
# Overfitting can mimic a collapse, so the share must also be under this on held-out rows.
CONFIRMED = 0.5
# The level of every test behind a status or a warning, as in the field's tables.
LEVEL = 0.05
# An instrument is weak unless a test rules out this share of the worst bias, as is customary.
TOLERATED_BIAS = 0.1
# An estimate is weak if so few rows or clusters carry it that a 95% interval would cover less.
LEAST_COVERAGE = 0.9
# Variation that is worth fewer rows or clusters is in effect that of one, and has no error.
ONE_UNIT = 1.5
# A row lacks overlap if an arm is this many times rarer at its controls than overall, or if its
# propensity score is clipped this close to 0 or 1. A handful of rows then stand in for its kind.
THIN, EXTREME = 25, 0.01
# Overlap is poor if more of the population lack it. The effect for them is an extrapolation.
POOR_OVERLAP = 0.05
# A fit is poor if its squared error is `FAR_WORSE` times that of a better fit, or is `WORSE` and
# moves the estimate by `MOVED` standard errors. Such a bias leaves a 95% interval covering 88%.
WORSE, FAR_WORSE, MOVED = 1.02, 2.0, 0.75
# A warning is given if the probe explains more than this share of what the learners left.
MISSED = 0.7
# Subgroups are confounded if they predict the instrument at this p-value. Chance seldom does so.
IMBALANCE = 0.001

# Inference

# Hansen's J never rejects with fewer rows or clusters than this for each instrument.
UNITS_PER_INSTRUMENT = 10
# With fewer clusters the usual errors tend to be too small, so the result warns.
FEW_CLUSTERS = 30
# The jackknife divides by one less a cluster's leverage, so that is capped to keep it finite.
MOST_LEVERAGE = 0.9

# The design

# A training set needs 10 rows and 2 clusters, to be split again when a penalty is chosen. So that
# two folds can each leave that many, a job needs twice as much, and an arm one and a half times.
TRAINING_ROWS, LEAST_ROWS, LEAST_CLUSTERS, ARM_ROWS, ARM_CLUSTERS = 10, 20, 4, 15, 3
# Learners shrink the dummies of small groups, which biases the estimate. So a category is absorbed
# if it has over `MANY_LEVELS`, or over `FEW_LEVELS` that average under `FEW_ROWS` rows.
MANY_LEVELS, FEW_LEVELS, FEW_ROWS = 50, 12, 100
# A level that fewer rows or clusters hold is too likely to fall wholly into one fold.
FEW_UNITS = 5
# Folds keep a fixed effect's groups whole only if none holds more of the rows, to stay even.
LARGEST_GROUP = 0.05
# A category with more levels enters polynomials by its dummies alone, or it would fill them.
MAX_INTERACTING_LEVELS = 20
# Learners can know subgroups that are bands of a control, if these average this many values.
VALUES_PER_BAND = 10
# Beyond these dummies, or dummies times rows, 2SLS on judges would cost more than the whole job.
MOST_DUMMIES, MOST_VALUES = 250, 50_000_000
# A leniency averages this many halvings of the rows, and fewer when they come to `HALVED_ROWS`.
# More would add little precision.
HALVINGS, HALVED_ROWS = (4, 16), 2_000_000

# The probe

# It samples this many rows, and at most `RUN` at a time from a fixed effect's group. A collapse
# is near exact, so more rows would only cost time.
PROBE_ROWS, RUN, SCREENED_ROWS = 10_000, 50, 4000
# A leaf or a table's cell needs this many rows, and a fit this many degrees of freedom to spare.
# With fewer, noise would rebuild any instrument.
ROWS_PER_LEAF = 5
# For the same reason, it spends at most this share of the degrees of freedom.
MOST_SPENT = 1 / 3
# To bound its time, it tries no more steps, cures, dummies or constraint groups than this,
MOST_TRIES = 8
# nor more factors in products of three, terms in a cubic, or tables of means than these.
MOST_FACTORS, MOST_CUBIC_TERMS, MOST_TABLES = 150, 100, 200
