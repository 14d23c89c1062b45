"""What is stored of signed-link fits."""

from bayestrust.core.storage.records import StoredType, Upgrade, becomes

TYPES = {
    "trust.LinkFit": StoredType(
        "trust.signed.fit.LinkFit", "graph model diagnostics sampling seed"
    ),
    "trust.Network": StoredType(
        "trust.signed.mlp.Network", "centre spread inner inner_bias outer outer_bias"
    ),
    "trust.Part": StoredType("trust.signed.parts.Part", "scale centre model draws"),
    "trust.SignedModel": StoredType("trust.signed.model.SignedModel", "networks parts"),
}

FORMAT_1: dict[str, Upgrade] = {
    "trust.LinkFit": becomes("trust.LinkFit"),
    "trust.Network": becomes("trust.Network"),
    "trust.Part": becomes("trust.Part"),
    "trust.SignedModel": becomes("trust.SignedModel"),
}
