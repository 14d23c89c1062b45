"""What is stored of the ranker."""

from bayestrust.core.storage.records import Fields, Record, StoredType, Upgrade, becomes

TYPES = {
    "posterior.Ranker": StoredType(
        "posterior.ranking.ranker.Ranker", "without_ratings with_ratings settings"
    ),
    "posterior.RankerSettings": StoredType(
        "posterior.ranking.settings.RankerSettings",
        "head_size max_ridge users_per_ridge max_regression_users min_regression_score "
        "activity_offset activity_exponent regression_exponent "
        "max_neighbours max_two_hop_neighbours max_direct_links max_row_length two_hop_items "
        "two_hop_exponent "
        "popularity_pseudocount curvature_scale item_mean_shrinkage score_smoothing",
    ),
    "posterior.RankerWeights": StoredType(
        "posterior.ranking.train.RankerWeights",
        "intercept exponent slopes feature_low feature_high residual_sd",
    ),
}


def _ranker_from_format_1(fields: Fields) -> Record:
    """Format 1 stored no settings: every ranker was trained with these."""
    settings = {
        "head_size": 1500,
        "max_ridge": 300.0,
        "users_per_ridge": 3.0,
        "max_regression_users": 50_000,
        "min_regression_score": 1e-6,
        "activity_offset": 3.0,
        "activity_exponent": 0.5,
        "regression_exponent": 0.6,
        "max_neighbours": 100,
        "max_two_hop_neighbours": 1000,
        "max_direct_links": 6000,
        "max_row_length": 300,
        "two_hop_items": 15_000,
        "two_hop_exponent": 0.6,
        "popularity_pseudocount": 0.5,
        "curvature_scale": 10.0,
        "item_mean_shrinkage": 1.0,
        "score_smoothing": 0.1,
    }
    return Record(
        "posterior.Ranker", {**fields, "settings": Record("posterior.RankerSettings", settings)}
    )


FORMAT_1: dict[str, Upgrade] = {
    "posterior.PickModel": _ranker_from_format_1,
    "posterior.Strengths": becomes(
        "posterior.RankerWeights",
        intercept="offset",
        exponent="power",
        feature_low="low",
        feature_high="high",
        residual_sd="misfit",
    ),
}
