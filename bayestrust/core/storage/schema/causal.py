"""What is stored of causal results."""

import numpy as np

from bayestrust.core.storage.records import Fields, Record, StoredType, Upgrade, becomes

TYPES = {
    "causal.Beta": StoredType("causal.priors.Beta", "a b background"),
    "causal.CauseEstimate": StoredType(
        "causal.estimate.CauseEstimate",
        "counts kind prior prob support error edge_prior probability strength "
        "background_without_edge background_with_edge",
    ),
    "causal.CauseSearch": StoredType("causal.causes.CauseSearch", "effect table sets n_sets notes"),
    "causal.Comparison": StoredType(
        "causal.comparison.Comparison",
        "terms log_priors evidence errors_to_rank parts model_notes saturated",
    ),
    "causal.Dirichlet": StoredType("causal.priors.Dirichlet", "sample_size skew"),
    "causal.GapBlock": StoredType("causal.gaps.evidence.GapBlock", "keys latent"),
    "causal.GapPosterior": StoredType("causal.gaps.evidence.GapPosterior", "block completions"),
    "causal.GraphTerms": StoredType(
        "causal.terms.GraphTerms", "data scoring keys gaps particles chains"
    ),
    "causal.LearnedGraph": StoredType(
        "causal.structure.result.LearnedGraph",
        "observations drawn completions log_probabilities edge_probabilities edge_errors "
        "undirected ancestor_probabilities method error",
    ),
    "causal.MarginalDensity": StoredType(
        "causal.evidence.marginal.MarginalDensity", "lower upper nodes density log_integral error"
    ),
    "causal.MarginalLikelihood": StoredType(
        "causal.evidence.noisy_or.MarginalLikelihood", "log_evidence error method"
    ),
    "causal.Observations": StoredType(
        "causal.observations.Observations",
        "variables levels values intervened order repeats centres scales cuts frequencies",
    ),
    "causal.Scoring": StoredType(
        "causal.mechanisms.base.Scoring",
        "prior table_prior shrinkage mechanisms draws seed only_prevented",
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
    """Every edge had a sign, held as whether it prevents."""
    keys = tuple(
        (child, tuple((k, -1 if prevents else 1) for k, prevents in parents))
        for child, parents in old["keys"]
    )
    signs = {(child, sign) for child, parents in keys for _, sign in parents}
    scoring = {name: old[name] for name in ("prior", "draws", "seed")} | {
        "table_prior": Record("causal.Dirichlet", {"sample_size": 2, "skew": 0}),
        "shrinkage": 1.0,
        "mechanisms": "all",
        "only_prevented": tuple(sorted(k for k, _ in signs if (k, 1) not in signs)),
    }
    parts = {"data": old["observations"], "scoring": Record("causal.Scoring", scoring)}
    parts |= {"keys": keys, "gaps": (), "particles": 2000, "chains": 4}
    fields = {name: old[name] for name in ("terms", "log_priors", "evidence")} | {
        "errors_to_rank": 3,
        "parts": None if old["observations"] is None else Record("causal.GraphTerms", parts),
        "model_notes": old["remarks"],
        "saturated": None,
    }
    return Record("causal.Comparison", fields)


def _observations(old: Fields) -> Record:
    """Every variable was binary, and only the distinct rows were kept."""
    (rows, n), counts = old["values"].shape, old["counts"]
    ones = counts @ old["values"]
    fields = {
        "variables": old["variables"],
        "levels": ((0, 1),) * n,
        "values": old["values"].astype(float),
        "intervened": old["forced"],
        "order": np.arange(rows),
        "repeats": counts,
        "centres": np.zeros(n),
        "scales": np.ones(n),
        "cuts": np.zeros((n, 3)),
        "frequencies": np.column_stack([counts.sum() - ones, ones, np.zeros((n, 2))]),
    }
    return Record("causal.Observations", fields)


def _cause_search(old: Fields) -> Record:
    return becomes("causal.CauseSearch", n_sets="weighed")(old | {"notes": ()})


def _marginal_density(old: Fields) -> Record:
    fields = dict(old)
    fields["lower"], fields["upper"] = fields.pop("panels").T.copy()
    fields["nodes"] = np.cos(np.linspace(-np.pi, 0, 17))  # Chebyshev points of the second kind
    return Record("causal.MarginalDensity", fields)


FORMAT_1: dict[str, Upgrade] = {
    "causal.Beta": becomes("causal.Beta"),
    "causal.CauseEstimate": _cause_estimate,
    "causal.CauseSearch": _cause_search,
    "causal.Comparison": _comparison,
    "causal.Curve": _marginal_density,
    "causal.Evidence": becomes("causal.MarginalLikelihood"),
    "causal.Observations": _observations,
    "causal.Sensitivity": becomes("causal.Sensitivity"),
    "causal.SparseStrong": becomes("causal.SparseStrong"),
    "causal.Uniform": becomes("causal.Uniform"),
}
