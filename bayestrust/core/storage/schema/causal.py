"""What is stored of causal results."""

import numpy as np

from bayestrust.core.storage.records import Fields, Record, StoredType, Upgrade, becomes

TYPES = {
    "causal.Beta": StoredType("causal.priors.Beta", "a b background"),
    "causal.BinaryObservations": StoredType(
        "causal.observations.BinaryObservations", "variables values intervened counts"
    ),
    "causal.CauseEstimate": StoredType(
        "causal.estimate.CauseEstimate",
        "counts kind prior prob support error edge_prior probability strength "
        "background_without_edge background_with_edge",
    ),
    "causal.CauseSearch": StoredType("causal.causes.CauseSearch", "effect table sets n_sets"),
    "causal.Comparison": StoredType(
        "causal.comparison.Comparison",
        "terms log_priors observations prior draws seed family_keys evidence model_notes "
        "errors_to_rank",
    ),
    "causal.MarginalDensity": StoredType(
        "causal.evidence.marginal.MarginalDensity", "lower upper nodes density log_integral error"
    ),
    "causal.MarginalLikelihood": StoredType(
        "causal.evidence.noisy_or.MarginalLikelihood", "log_evidence error method"
    ),
    "causal.Sensitivity": StoredType("causal.sensitivity.Sensitivity", "leader table notes"),
    "causal.SparseStrong": StoredType("causal.priors.SparseStrong", "alpha beta"),
    "causal.Uniform": StoredType("causal.priors.Uniform", ""),
}


def _cause_estimate(old: Fields) -> Record:
    fields = dict(old)
    fields["background_without_edge"], fields["background_with_edge"] = fields.pop("backgrounds")
    return Record("causal.CauseEstimate", fields)


def _comparison(old: Fields) -> Record:
    rename = becomes("causal.Comparison", family_keys="keys", model_notes="remarks")
    return rename(old | {"errors_to_rank": 3})


def _marginal_density(old: Fields) -> Record:
    fields = dict(old)
    fields["lower"], fields["upper"] = fields.pop("panels").T.copy()
    fields["nodes"] = np.cos(np.linspace(-np.pi, 0, 17))  # Chebyshev points of the second kind
    return Record("causal.MarginalDensity", fields)


FORMAT_1: dict[str, Upgrade] = {
    "causal.Beta": becomes("causal.Beta"),
    "causal.CauseEstimate": _cause_estimate,
    "causal.CauseSearch": becomes("causal.CauseSearch", n_sets="weighed"),
    "causal.Comparison": _comparison,
    "causal.Curve": _marginal_density,
    "causal.Evidence": becomes("causal.MarginalLikelihood"),
    "causal.Observations": becomes("causal.BinaryObservations", intervened="forced"),
    "causal.Sensitivity": becomes("causal.Sensitivity"),
    "causal.SparseStrong": becomes("causal.SparseStrong"),
    "causal.Uniform": becomes("causal.Uniform"),
}
