"""Auto's hyperparameters, each with its reason. docs/auto.md has the ablation that keeps them."""

from typing import NamedTuple

import numpy as np

# Label propagation

DAMPINGS = 0.02, 0.2
"""The long walk is close to Rendezvous. The short one lets the model subtract the local part."""
STEPS_PER_SQUARED_DISTANCE = 3
"""A walk needs about d² steps to cover the median distance d to a label."""
STEP_COUNT_RANGE = 8, 60
"""Fewer iterations leave the geometric tail inaccurate, and more cost as much as a solve."""
MAX_ITERATED_DISTANCE = 8
"""Beyond this median distance, the walks are solved, and lengthened to see more than one label."""
CLUSTERED_EDGE_FRACTION, CLUSTERED_ODDS_RATIO = 0.1, 2
"""Labels that link to each other this much leave long walks elsewhere, so the walks are solved."""
MIXING_TOLERANCE = 0.005
"""An expensive graph stops iterating once a step adds this fraction to the class contrast."""
OUT_OF_FOLD_TOL = 0.05
"""The solver's tolerance in the folds. The bound is loose, and the actual error far smaller."""
PROBABILITY_FLOOR = 0.03
"""In units of the uniform probability. It keeps one walk from ruling out a class."""

# Labels at fixed distances

NEIGHBOR_PSEUDO_COUNT = 0.3
"""In units of the label mass that a node receives on average. It shrinks weak evidence."""
METAPATH_PSEUDO_COUNT = 4
"""Labels of no particular class, so that one neighbor is weak evidence and many are strong."""
RATIO_FLOOR = 0.1
"""The lowest ratio of a class's frequency nearby to its base rate, like `PROBABILITY_FLOOR`."""
MIN_METAPATH_Z_SCORE = 3.5
"""A significance level that allows for testing a few dozen metapaths."""

# Features

SMOOTHING_STEP_COUNT, SMOOTHING_DAMPING = 10, 0.08
"""The walk that smooths features and scores relations. A shorter one favors direct edges."""
SELF_LOOP_WEIGHT = 0.25
"""In units of the mean degree. It keeps the features of low-degree nodes in their average."""
MIN_LOW_RANK = 16
"""The fewest components of the low-rank signal, which otherwise has two per class."""
BIN_COUNT = 10
"""Deciles, which leave each bin enough labels."""
MIN_AXIS_COVERAGE = 0.01
"""A category gets no principal axes if they would cover a smaller fraction of its nodes."""

# Ridge regression

RIDGE_PENALTIES = tuple(np.logspace(-2, 2, 9).tolist())
"""Leave-one-out cross-validation evaluates every penalty from one eigendecomposition."""
ITERATIVE_RIDGE_PENALTIES = 1.0, 8.0
"""Only two, since each penalty costs a fit by coordinate descent."""
DESCENT_EPOCHS = 5
"""Enough for the predicted classes to converge."""
MAX_EXTRAPOLATION = 3
"""A prediction decays once it is this many times larger than any at a labeled node."""

# Signal selection

MIN_LOG_LIKELIHOOD_GAIN = 3.0
"""In nats on held-out labels: a Bayes factor of 20, which chance rarely reaches."""
SELECTION_MARGIN = 1.05
"""The factor by which a directed variant must beat the undirected one, which has more data."""
MAX_SIGNALS_PER_TYPE = 6
"""The most metapaths, and the most single properties. Each costs a pass in every fold."""

# The stacking model


class WeightPrior(NamedTuple):
    mean: float
    degree_slope: float = 0.0
    """The mean of the weight's slope in the scaled degree."""
    scale: float = 0.0
    """The weight's standard deviation, in addition to `PriorComponent.weight_scale`."""


WEIGHT_PRIORS = {
    "class_prior": WeightPrior(0.81, -0.11),
    "two_hop_labels": WeightPrior(0.21, -0.03),
    "long_walk": WeightPrior(1.43, 1.36),
    "short_walk": WeightPrior(-0.94, -0.81),
    "one_hop_pseudo_labels": WeightPrior(0.58, 0.40),
    "two_hop_pseudo_labels": WeightPrior(1.16, 0.43),
    "four_hop_pseudo_labels": WeightPrior(-0.79, -0.71),
    "adjacency": WeightPrior(0.0, scale=0.3),
    "relation_counts": WeightPrior(0.15, scale=0.3),
    "metapath": WeightPrior(0.1, scale=0.2),
    "node_features": WeightPrior(0.15, scale=0.3),
    "single_feature": WeightPrior(0.0, scale=0.15),
    "smoothed_features": WeightPrior(0.5, scale=0.3),
    "low_rank_features": WeightPrior(0.8, scale=0.3),
    "features_by_hop": WeightPrior(0.15, scale=0.35),
}
"""`python run.py benchmark prior_weights` fits the means of the signals that are always used."""
LABEL_WEIGHT_WITH_FEATURES = 0.35
"""The factor on the label signals' prior means beside smoothed features, which overlap them."""
FEATURE_WEIGHT_SCALE = 0.5
"""The prior scale of a common factor on the other signals' weights, which rise or fall together."""


class PriorComponent(NamedTuple):
    """One Gaussian in the mixture prior over the weights."""

    homophily: float
    """The factor on the label signals' prior means."""
    homophily_scale: float
    weight_scale: float
    probability: float


PRIOR_COMPONENTS = (
    PriorComponent(0.6, 0.25, 0.03, 0.35),
    PriorComponent(0.15, 0.08, 0.02, 0.53),
    PriorComponent(0.7, 0.35, 0.3, 0.1),
    PriorComponent(0.5, 0.5, 1.0, 0.02),
)
"""For homophilous graphs, for uninformative edges, and two wider ones for any other graph."""
CLASS_PRIOR_PSEUDO_COUNT = 25
"""Per class. Few labels estimate the class frequencies poorly, so their weight is shrunk."""
CLASS_COEFFICIENT_SCALES = 2.0 ** np.arange(-6, 2)
"""The candidate prior scales of the intercepts and the compatibility matrices."""
MIN_SAMPLE_COUNT = 10
"""With fewer held-out labels, a fit is worse than the prior."""

# Relation weights

MIN_RELATION_Z_SCORE = 2.3
"""A 1% level. Weights that are fitted to random relations cost up to 13 points of accuracy."""
MIN_LABELS_PER_UNTESTED_RELATION = 100
"""With this many, a fit to random relations costs less than the weak effects that a test misses."""
RELATION_LEARNING_RATE = 10
"""The first step's size times the number of rounds, which allows weights of about 1 : 10,000."""
INVERSE_TEMPERATURES = np.geomspace(0.25, 3, 7)
"""The loss takes the best of these, so that it does not reward mere confidence."""

# Boosted trees

MIN_LABELS_FOR_NUMERIC_TREES, MIN_LABELS_FOR_TREES = 400, 2000
"""With fewer labels, the trees cost time and rarely pass `MIN_TREE_Z_SCORE`."""
MIN_TREE_Z_SCORE = 2.0
"""The significance by which the trees must lower the held-out loss."""
CANDIDATE_CLASSES, MULTI_LABEL_CANDIDATES, MIN_CANDIDATE_PROBABILITY = 4, 12, 1e-3
"""The top classes of a node that the trees correct. A correction would not promote the others."""
MAX_SELECTED_INPUTS, MAX_AGGREGATED_EDGE_TYPES = 12, 4
"""The most terms, counted edge types and aggregated numbers. The fit is linear in its inputs."""
BOOSTING_PARAMETERS = {
    "learning_rate": 0.1,
    "max_leaves": 15,
    "max_bin": 64,
    "reg_lambda": 10,
    "colsample_bynode": 0.5,
}
"""Small, regularized trees, since they only correct a model that is already good."""
BAG_COUNT, MAX_BAGGED_ENTRIES = 3, 2_000_000
"""On smaller inputs, boosters on several folds are averaged, and the test pools those folds."""
MAX_BOOSTING_ROUNDS, EARLY_STOPPING_ROUNDS = 200, 10
"""Early stopping usually ends the fit well before the limit."""

# The fallback on PGP

COVARIATE_TOLERANCE = 0.05
"""A smaller shift in a covariate does not change the predictions."""
SUPPORT_MARGIN_COUNT = 5
"""A node is inside the support if this many held-out labels lie on each side of it."""
FALLBACK_SHRINKAGE = 0.6
"""Without it, a node near one label would outrank the nodes whose prediction was validated."""
UNFITTED_FALLBACK_WEIGHT = 0.5
"""With too few labels for a fit, the prior weights and PGP are equally reliable."""
MIN_FALLBACK_FRACTION = 0.005
"""A smaller fraction of the nodes does not justify a solve."""

# Shift correction and calibration

UNLABELED_ROW_COUNT = 500
"""They give a class frequency or a rate of disagreement to about 2 points."""
LABEL_SHIFT_STEP_COUNT = 2
"""Further steps amplify the noise of a few held-out labels, and mistake other shifts for this."""
MIN_MEAN_PROBABILITY = 1e-3
"""In units of the uniform probability. It keeps the ratio of two mean predictions finite."""
SELF_CALIBRATING_COUNTS = 25, 100
"""The effective labels that calibrate the model by themselves: without shift, and with it."""
CALIBRATION_SAMPLE_SIZE = 1000
"""The mean confidence of this many nodes has a standard error under 1 point."""
TYPICAL_SKILL = 0.35
"""The held-out accuracy, from chance (0) to perfect (1), that is neither good nor bad news."""
ACCURACY_COEFFICIENTS = -0.8, 3.3, -3.6, 1.5, -2.0, -0.5
"""For `AccuracyPredictors`, fitted on the tuning graphs with a penalty on overconfidence.

`python run.py benchmark accuracy_model` fits them again. The loss is flat, so other draws give
other values that predict about as well.
"""
CALIBRATION_EXPONENT_RANGE = 0.05, 4
"""The limits of the inverse temperature. A higher one would round many probabilities to 1."""

# Updates and validation

MAX_CHANGED_FRACTION = 0.1
"""`update` refits after this much of the input has changed."""
INNER_FOLD_COUNT = 5
"""For tuning a learner, and the most models that cross-validation fits."""
MIN_LABELS_PER_SHARED_RELATION = 50
"""With fewer, relation weights overfit, so cross-validation learns them again in each fold."""

# The budget. These limit time and memory. A pair holds the values at the lowest and at full effort.

MAX_PASS_COST = 10_000_000
"""The edges and nodes times the classes at which the effort reaches its minimum."""
SOLVE_COST_FACTOR = 10
"""The cost of solving the walks, relative to iterating them."""
FOLD_COUNTS = 3, 6
"""With more folds, each has nearly all labels, as the final prediction has."""
SUFFICIENT_ROW_COUNTS = 330, 3000
"""Further out-of-fold rows improve the stacking model little, and each fold costs a pass."""
RELATION_ROUND_COUNTS = 6, 12
"""Each round builds a transition matrix, and runs a walk and its adjoint."""
SAMPLE_SIZE = 4000
"""The rows for a statistic, whose standard error is then under 2% of a standard deviation."""
MAX_TRAINING_ROWS, MAX_OUT_OF_FOLD_ENTRIES = 40_000, 300_000
"""The rows of any fit, and the rows times classes of the out-of-fold set."""
MAX_DENSE_CLASSES, SAMPLED_CLASS_COUNT = 100, 32
"""With more classes, a compatibility matrix is too large to fit, and a row keeps a sample."""
MAX_EXACT_RIDGE_ROWS = 500
"""The exact dual solution is cubic in the rows, so more sparse rows use coordinate descent."""
MAX_DENSE_ENTRIES, DENSE_COLUMN_RANGE = 50_000_000, (48, 128)
"""The size of a dense block of features, which smoothing passes over the edges at each step."""
MAX_PROJECTED_COLUMNS = 30_000
"""Rarer terms do not affect the principal axes."""
