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
# An estimate is weak if it rests on fewer rare events, the usual bound for a normal approximation.
FEW_EVENTS = 5
# Variation that is worth fewer rows or clusters is in effect that of one, and has no error.
ONE_UNIT = 1.5
# A row lacks overlap if an arm is this many times rarer at its controls than overall, or if its
# propensity score is clipped this close to 0 or 1. A handful of rows then stand in for its kind.
THIN, EXTREME = 25, 0.01
# Overlap is poor if more of the population lack it. The effect for them is an extrapolation.
POOR_OVERLAP = 0.05
# A row fits poorly if it is this many of its standard errors from the balanced row, and further
# than chance explains. Such a bias leaves a 95% interval covering 88%.
MOVED = 0.75
# Learners that cannot fit every shape get a warning if the probe explains this share of what they
# left. With 1,000 rows, a like share of the outcome would bias the estimate by three errors.
MISSED = 0.1
# Subgroups are confounded if they predict the instrument at this p-value, and a staggered design is
# weak if its trends differ before treatment at it. Chance seldom does so.
IMBALANCE = 0.001
# A cutoff is weak unless each side has this many distinct values within the bandwidth, and this
# many to judge the bias. That is one more than a line needs, and twice what a parabola does.
LINE_VALUES, BIAS_VALUES = 3, 6
# The result warns of bunching at this p-value. At 5%, many sound designs would get a warning.
BUNCHING = 0.01

# So many terms are named for the headline's distance from the linear estimate. Each must close
# `GAP_STEP` of it, and the search ends once `GAP_LEFT` remains.
GAP_TERMS, GAP_STEP, GAP_LEFT = 4, 0.1, 0.2

# A square or a product, which a user can add to a formula, is named if it does this well beside a
# more flexible term. So is a term in fewer controls, beside one in three.
PLAIN_TERM, TRIPLE_TERM = 0.8, 0.5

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
# The default folds, each with the least rows for it. A smaller sample gets `MOST_FOLDS`. In that
# count of rows, a cluster is worth no more than `ROWS_PER_CLUSTER`.
FOLDS, MOST_FOLDS, ROWS_PER_CLUSTER = ((2, 1500), (3, 500)), 5, 100

# In that count, a row is worth this much when the instrument itself is learned.
LEARNED_INSTRUMENT = 0.2

# By default a fit trains on the root of this times the sample's rows. What it misses then biases
# the estimate by about the same number of standard errors at any size.
FULLY_TRAINED = 3000

# Learners shrink the dummies of small groups, which biases the estimate. So a category is absorbed
# if it has over `MANY_LEVELS`, or over `FEW_LEVELS` that average under `FEW_ROWS` rows.
MANY_LEVELS, FEW_LEVELS, FEW_ROWS = 50, 12, 100
# Trees still see an absorbed category whose levels average this many rows. With fewer, a level's
# mean holds too much of each row's own error, so folds must keep the levels whole.
LEARNED_ROWS = 50
# The result says so if missing controls alone cost more than this share of the rows.
MANY_DROPPED = 0.1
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
# Many instruments are held once for the rows that share them, if those average this many.
ROWS_PER_POOL = 10

# A leniency averages this many halvings of the rows, and fewer when they come to `HALVED_ROWS`.
# More would add little precision.
HALVINGS, HALVED_ROWS = (4, 16), 2_000_000

# A prediction is wild if it lies outside the target's range by this share of that range. A sum of
# parts that fits a target of 0 and 1 stays within it.
WILD = 0.5

# Each side of a cutoff needs this many rows, and learners train on at least `NEAR_ROWS` of each.
SIDE_ROWS, NEAR_ROWS = 10, 100
# The linear controls join the stack's fit at a cutoff if this many rows lie near it for each.
ROWS_PER_COVARIATE = 50
# A staggered panel is held as periods by units, and is passed once for each cohort. These bound the
# periods, those cells over the rows, and the cells times the cohorts.
MOST_EVENT_PERIODS, SPARSEST_PANEL, MOST_COMPARED = 250, 20, 1_000_000_000

# The balanced estimate. These were tuned on `benchmarks.drawn`, whose results are reported on
# other data sets.

# The search looks at this many rows, and at more as the root of a larger sample grows. What it
# misses then biases the estimate by about the same number of standard errors at any size.
SEARCHED_ROWS = 4000
# Once it finds slopes by level it starts again from this many, since their test needs many rows in
# each level. It then tries products and finer shapes of so many controls, and adds so many slopes.
SLOPED_ROWS, SLOPED_CONTROLS, ROUGH_SLOPES = 40_000, 4, 6
# It accepts this many false terms on average. It is `DOUBT` times stricter about its first term,
# since most linear studies should stay so, and about products of three controls.
FALSE_TERMS, DOUBT = 0.3, 5
# A term that few rows carry is tested as if this many more had helped to estimate its variance.
PRIOR_UNITS = 20
# A term also passes if it predicts the source by this many times the bar under equal errors, and
# its robust test gets within this factor of it. A false term costs only precision in the source.
PLAIN_BAR, PLAIN_DOUBT = 1.5, 3
# A term that was searched for fits the noise as this many more would. The errors allow for that.
SEARCH_COST = 3
# The search takes this share of the errors' variance to be independent, whatever it estimates, and
# estimates the covariance of a panel's periods if they are fewer than this.
WHITE_NOISE, MOST_PERIODS = 0.2, 100
# A term is dropped if its chi-squared has fallen under this, which is half of what it had to pass.
NEEDLESS = 12
# Found terms may take this share of the degrees of freedom. More would leave too wide an interval.
MOST_FOUND = 0.2
# Slopes by level may take this share of them.
MOST_SLOPED = 0.7
# To bound the time, there are at most this many found terms, padding terms or screened factors,
MOST_TERMS = 200
# so many rounds, so many terms tested in each, so many controls bent before they prove to matter,
ROUNDS, SHORTLIST, SHAPED_CONTROLS = 12, 64, 20
# so many refused before a round ends, and so many levels in a category that joins products.
REFUSALS, MOST_SLOPES = 12, 100
# The share of the source's variation that padding may take, and then its number of terms: each with
# no term found, for each found term, and at most. A share of 2% widens an interval by 1%.
PADDING = (0.02, 0.025, 0.18), (40, 15, MOST_TERMS)
# If that share allows this many times as many terms, their costs need not be worked out.
AMPLE = 2
# Padding that is like a found term comes this many times sooner than other padding.
KINSHIP = 3
# The stack's fit counts by its slope less this many standard errors, so that seeds hardly matter.
BEYOND_CHANCE = 2
# Propensities are averaged with the arm's share as if each term were this many rows of the smaller
# arm. The pull vanishes as the sample grows.
PULL = 2
# Beside slopes by level, each arm is balanced to the population in so many steps, if it has this
# many rows for each linear or found term. With fewer, that adds more noise than it removes bias.
DRIFT_STEPS, ROWS_PER_DRIFT = 2, 20
# In a staggered design, a term is left out if it would take an untreated unit's leverage past this.
MOST_PEER_LEVERAGE = 0.7
# A subgroup is balanced by itself if it has this many rows for each linear or found term.
ROWS_PER_TERM = 3

# The probe

# It samples this many rows, and at most `RUN` at a time from a fixed effect's group. A collapse
# is near exact, so more rows would only cost time.
PROBE_ROWS, RUN, SCREENED_ROWS = 10_000, 50, 4000
# Among many controls, its tree looks at no more values than this, or else at `SCREENED_ROWS`.
TREE_VALUES = 200_000

# A leaf or a table's cell needs this many rows, and a fit this many degrees of freedom to spare.
# With fewer, noise would rebuild any instrument.
ROWS_PER_LEAF = 5
# For the same reason, it spends at most this share of the degrees of freedom.
MOST_SPENT = 1 / 3
# It gives up, if it is still far from a collapse, once its best step leaves this share.
STALLED = 0.95

# To bound its time, it tries no more steps, cures, dummies or constraint groups than this,
MOST_TRIES = 8
# nor more factors in products of three, terms in a cubic, or tables of means than these.
MOST_FACTORS, MOST_CUBIC_TERMS, MOST_TABLES = 150, 100, 200
