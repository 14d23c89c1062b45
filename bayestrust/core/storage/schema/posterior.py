"""What is stored of a `Fit`."""

from dataclasses import replace

from bayestrust.core.storage.records import Fields, Record, StoredType, Upgrade, becomes

TYPES = {
    "posterior.AlgorithmSignal": StoredType(
        "posterior.signals.algorithm.AlgorithmSignal",
        "data links algorithm user_baseline item_baseline slope seed",
    ),
    "posterior.Fit": StoredType(
        "posterior.result.Fit",
        "data options model diagnostics screening screened_rows updates ranker_or_data "
        "regressed provenance",
    ),
    "posterior.FitOptions": StoredType(
        "posterior.options.FitOptions",
        "algorithm priors sampling screen seed learned_trust formula open_thin",
    ),
    "posterior.PredictiveModel": StoredType(
        "posterior.model.PredictiveModel",
        "data draws links signal_source response_style stacking unscreened",
    ),
    "posterior.Provenance": StoredType(
        "posterior.provenance.Provenance",
        "from_pymc forgotten_ratings forgotten_links forgotten_ids",
    ),
    "posterior.RandomWalk": StoredType(
        "posterior.random_walk.RandomWalk", "depth neighbours sigma gamma min_common seed"
    ),
    "posterior.ResponseStyle": StoredType(
        "posterior.response_style.ResponseStyle", "given expected strengths strength_log_sd"
    ),
    "posterior.Screening": StoredType(
        "posterior.shilling.screening.Screening",
        "yardsticks norms item_shapes trusted link_rows suspects",
    ),
    "posterior.ShillingItemShapes": StoredType(
        "posterior.shilling.shape.ItemShapes", "usual spread_shares"
    ),
    "posterior.ShillingNorms": StoredType(
        "posterior.shilling.evidence.Norms",
        "share_mean share_concentration rate_mean rate_concentration leaning typical_audience",
    ),
    "posterior.ShillingSuspects": StoredType(
        "posterior.shilling.screening.Suspects",
        "item user probability membership direction trait only_untrusted",
    ),
    "posterior.ShillingYardsticks": StoredType(
        "posterior.shilling.traits.Yardsticks", "clock obscure_count longest_profile"
    ),
    "posterior.SignalWeights": StoredType(
        "posterior.signals.stacking.SignalWeights",
        "coefficient shrinkage_count variance_penalty log_scale_slope",
    ),
    "posterior.SocialSignals": StoredType(
        "posterior.signals.social.SocialSignals",
        "data links weight weight_square counts_as_incoming residual residual_variance "
        "linked_bias linked_weight",
    ),
    "posterior.StackingWeights": StoredType(
        "posterior.signals.stacking.StackingWeights",
        "signal_weights coefficient_draws explainable_variance unmodelled_share log_noise "
        "style_strength seed max_moved_share noise_orders",
    ),
    "posterior.UpdateState": StoredType(
        "posterior.updating.UpdateState", "sampled changes filtered"
    ),
}


def _stacking_weights(fields: Fields) -> Record:
    upgrade = becomes(
        "posterior.StackingWeights",
        signal_weights="responses",
        coefficient_draws="gains",
        explainable_variance="revealable",
        unmodelled_share="unmodelled",
        style_strength="habit_strength",
    )
    return upgrade(fields | {"max_moved_share": 0.9, "noise_orders": 1})


def _response_style(fields: Fields) -> Record:
    import numpy as np

    prior = {"strengths": 3.0 ** np.arange(-1, 7), "strength_log_sd": 1.5}
    return Record("posterior.ResponseStyle", fields | prior)


def _predictive_model(fields: Fields) -> Record:
    stages = fields["stages"]
    source = stages["adviser"]
    model = {
        "data": source.data,
        "draws": stages["ratings"],
        "links": source.links,
        "signal_source": source,
        "response_style": stages["habits"],
        "stacking": fields["calibration"],
        "unscreened": None,
    }
    return Record("posterior.PredictiveModel", model)


def _fit(fields: Fields) -> Record:
    """Format 1 has no options, so they are read from what they left behind."""
    model = fields["predictor"]
    if len(model.data) < len(fields["data"]):
        model = replace(model, unscreened=fields["data"])
    options = {
        "algorithm": fields["algorithm"],
        "priors": model.draws.priors,
        "sampling": model.draws.sampling,
        "screen": fields["screened"] is not None,
        "seed": model.stacking.seed,
        # A learner whose links bear no mark of it has left no trace.
        "learned_trust": fields["data"].links.learned,
        "formula": None,
        "open_thin": False,
    }
    fit = {
        "data": fields["data"],
        "options": Record("posterior.FitOptions", options),
        "model": model,
        "diagnostics": fields["diagnostics"],
        "screening": None,  # the first update screens afresh
        "screened_rows": fields["screened"],
        "updates": fields["drift"],
        "ranker_or_data": model.data if fields["picks"] is None else fields["picks"],
        "regressed": None,
    }
    untouched = {
        "from_pymc": False,
        "forgotten_ratings": 0,
        "forgotten_links": 0,
        "forgotten_ids": 0,
    }
    return Record("posterior.Fit", fit | {"provenance": Record("posterior.Provenance", untouched)})


FORMAT_1: dict[str, Upgrade] = {
    "posterior.Calibration": _stacking_weights,
    "posterior.Drift": becomes("posterior.UpdateState"),
    "posterior.Fit": _fit,
    "posterior.Habits": _response_style,
    "posterior.Heuristic": becomes("posterior.AlgorithmSignal", slope="unit"),
    "posterior.LinkedPeople": becomes(
        "posterior.SocialSignals",
        counts_as_incoming="heeded",
        residual="surprise",
        residual_variance="surprise_variance",
        linked_bias="generosity",
        linked_weight="circle",
    ),
    "posterior.Predictor": _predictive_model,
    "posterior.RandomWalk": becomes("posterior.RandomWalk"),
    "posterior.Response": becomes(
        "posterior.SignalWeights",
        coefficient="gain",
        shrinkage_count="half",
        variance_penalty="discord",
        log_scale_slope="calming",
    ),
    "posterior.Stages": dict,  # its fields go into the model
}
