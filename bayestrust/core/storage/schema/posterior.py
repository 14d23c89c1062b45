"""What is stored of a `Fit`."""

from bayestrust.core.storage.records import StoredType, Upgrade, becomes

TYPES = {
    "posterior.Calibration": StoredType(
        "posterior.signals.stacking.Calibration",
        "responses gains revealable unmodelled log_noise habit_strength seed",
    ),
    "posterior.Drift": StoredType("posterior.updating.Drift", "sampled changes filtered"),
    "posterior.Fit": StoredType(
        "posterior.result.Fit", "data algorithm predictor diagnostics screened drift picks"
    ),
    "posterior.Habits": StoredType("posterior.response_style.Habits", "given expected"),
    "posterior.Heuristic": StoredType(
        "posterior.signals.algorithm.Heuristic",
        "data links algorithm user_baseline item_baseline unit seed",
    ),
    "posterior.LinkedPeople": StoredType(
        "posterior.signals.social.LinkedPeople",
        "data links weight weight_square heeded surprise surprise_variance generosity circle",
    ),
    "posterior.Predictor": StoredType("posterior.predictor.Predictor", "stages calibration"),
    "posterior.RandomWalk": StoredType(
        "posterior.random_walk.RandomWalk", "depth neighbours sigma gamma min_common seed"
    ),
    "posterior.Response": StoredType(
        "posterior.signals.stacking.Response", "gain half discord calming"
    ),
    "posterior.Stages": StoredType("posterior.stages.Stages", "ratings habits adviser"),
}

FORMAT_1: dict[str, Upgrade] = {
    "posterior.Calibration": becomes("posterior.Calibration"),
    "posterior.Drift": becomes("posterior.Drift"),
    "posterior.Fit": becomes("posterior.Fit"),
    "posterior.Habits": becomes("posterior.Habits"),
    "posterior.Heuristic": becomes("posterior.Heuristic"),
    "posterior.LinkedPeople": becomes("posterior.LinkedPeople"),
    "posterior.Predictor": becomes("posterior.Predictor"),
    "posterior.RandomWalk": becomes("posterior.RandomWalk"),
    "posterior.Response": becomes("posterior.Response"),
    "posterior.Stages": becomes("posterior.Stages"),
}
