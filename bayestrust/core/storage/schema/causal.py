"""What is stored of causal results."""

from bayestrust.core.storage.records import StoredType, Upgrade, becomes

TYPES = {
    "causal.Beta": StoredType("causal.priors.Beta", "a b background"),
    "causal.CauseEstimate": StoredType(
        "causal.estimate.CauseEstimate",
        "counts kind prior prob support error edge_prior probability strength backgrounds",
    ),
    "causal.CauseSearch": StoredType("causal.causes.CauseSearch", "effect table sets weighed"),
    "causal.Comparison": StoredType(
        "causal.comparison.Comparison",
        "terms log_priors observations prior draws seed keys evidence remarks",
    ),
    "causal.Curve": StoredType("causal.evidence.curve.Curve", "panels density log_integral error"),
    "causal.Evidence": StoredType("causal.evidence.noisy_or.Evidence", "log_evidence error method"),
    "causal.Observations": StoredType(
        "causal.observations.Observations", "variables values forced counts"
    ),
    "causal.Sensitivity": StoredType("causal.sensitivity.Sensitivity", "leader table notes"),
    "causal.SparseStrong": StoredType("causal.priors.SparseStrong", "alpha beta"),
    "causal.Uniform": StoredType("causal.priors.Uniform", ""),
}

FORMAT_1: dict[str, Upgrade] = {
    "causal.Beta": becomes("causal.Beta"),
    "causal.CauseEstimate": becomes("causal.CauseEstimate"),
    "causal.CauseSearch": becomes("causal.CauseSearch"),
    "causal.Comparison": becomes("causal.Comparison"),
    "causal.Curve": becomes("causal.Curve"),
    "causal.Evidence": becomes("causal.Evidence"),
    "causal.Observations": becomes("causal.Observations"),
    "causal.Sensitivity": becomes("causal.Sensitivity"),
    "causal.SparseStrong": becomes("causal.SparseStrong"),
    "causal.Uniform": becomes("causal.Uniform"),
}
