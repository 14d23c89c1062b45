"""What is stored of the rating model."""

from bayestrust.core.storage.records import StoredType, Upgrade, becomes

TYPES = {
    "ordinal.FeatureMap": StoredType("ordinal.features.FeatureMap", "loadings mixing"),
    "ordinal.Diagnostics": StoredType("ordinal.diagnostics.Diagnostics", "rhat ess"),
    "ordinal.ObservedRatings": StoredType(
        "ordinal.observed.ObservedRatings",
        "user item level n_levels user_features item_features covariates",
    ),
    "ordinal.Priors": StoredType(
        "ordinal.priors.Priors", "rank features effect taste noise_shape feature cutpoint slope"
    ),
    "ordinal.RatingDraws": StoredType(
        "ordinal.draws.RatingDraws", "users items cutpoints slopes priors sampling feature_maps"
    ),
    "ordinal.RatingModel": StoredType("ordinal.model.RatingModel", "observed priors feature_maps"),
    "ordinal.Sampling": StoredType("ordinal.sampling.Sampling", "chains draws thin warmup"),
    "ordinal.SideDraws": StoredType(
        "ordinal.draws.SideDraws", "bias packed step coefficient prior_sd noise_shape"
    ),
}

FORMAT_1: dict[str, Upgrade] = {
    "ordinal.Basis": becomes("ordinal.FeatureMap"),
    "ordinal.Diagnostics": becomes("ordinal.Diagnostics"),
    "ordinal.Observations": becomes("ordinal.ObservedRatings"),
    "ordinal.Priors": becomes("ordinal.Priors"),
    "ordinal.RatingDraws": becomes("ordinal.RatingDraws", feature_maps="bases"),
    "ordinal.RatingModel": becomes("ordinal.RatingModel", observed="seen", feature_maps="bases"),
    "ordinal.Sampling": becomes("ordinal.Sampling"),
    "ordinal.SideDraws": becomes(
        "ordinal.SideDraws", bias="effect", prior_sd="spread", noise_shape="shape"
    ),
}
