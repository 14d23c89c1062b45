"""What is stored of signed-link fits."""

from bayestrust.core.storage.records import Fields, Record, StoredType, Upgrade, becomes

TYPES = {
    "trust.LinkFit": StoredType(
        "trust.signed.fit.LinkFit", "graph model reputation_model diagnostics sampling seed"
    ),
    "trust.LinkReputationModel": StoredType(
        "trust.signed.reputation.LinkReputationModel", "sign_priors size_priors panel_size"
    ),
    "trust.MLP": StoredType(
        "trust.signed.mlp.MLP",
        "input_mean input_sd hidden_weights hidden_bias output_weights output_bias",
    ),
    "trust.OrdinalSubmodel": StoredType(
        "trust.signed.submodels.OrdinalSubmodel", "scale covariate_mean model draws"
    ),
    "trust.SignedModel": StoredType(
        "trust.signed.model.SignedModel", "mlps submodels reverse_cuts max_degree"
    ),
}


def _link_fit(fields: Fields) -> Record:
    """Format 1 did not store the priors and the panel that define reputations."""
    priors = {
        "rank": 0,
        "features": 0,
        "effect": 0.5,
        "taste": 0.3,
        "feature": 0.033,
        "cutpoint": 4.0,
        "slope": 1.0,
        "drift": 0,
    }
    reputation = {
        "sign_priors": Record("ordinal.Priors", priors | {"noise_shape": 1e5}),
        "size_priors": Record("ordinal.Priors", priors | {"noise_shape": 6.0}),
        "panel_size": 32,
    }
    reputation_model = Record("trust.LinkReputationModel", reputation)
    return Record("trust.LinkFit", fields | {"reputation_model": reputation_model})


def _signed_model(fields: Fields) -> Record:
    """Format 1 did not store the classes of reverse links, or the cap on a hub's links."""
    constants = {"reverse_cuts": (0, 0.15, 0.25, 0.45, 0.75), "max_degree": 256}
    return becomes("trust.SignedModel", mlps="networks", submodels="parts")(fields | constants)


FORMAT_1: dict[str, Upgrade] = {
    "trust.LinkFit": _link_fit,
    "trust.Network": becomes(
        "trust.MLP",
        input_mean="centre",
        input_sd="spread",
        hidden_weights="inner",
        hidden_bias="inner_bias",
        output_weights="outer",
        output_bias="outer_bias",
    ),
    "trust.Part": becomes("trust.OrdinalSubmodel", covariate_mean="centre"),
    "trust.SignedModel": _signed_model,
}
