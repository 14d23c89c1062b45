"""What is stored of inferred trust and opinions."""

from bayestrust.core.storage.records import StoredType, Upgrade, becomes

TYPES = {
    "trust.Crowd": StoredType("trust.inference.likelihood.Crowd", "liking moments pull doubt"),
    "trust.DiscoveredTrust": StoredType(
        "trust.inference.discover.DiscoveredTrust",
        "data posterior liking prob freshness crowd topics category columns compared fdr",
    ),
    "trust.Evidence": StoredType(
        "trust.inference.likelihood.Evidence", "link common relative log_peak"
    ),
    "trust.IndirectTrust": StoredType("trust.inference.indirect.IndirectTrust", "table prob depth"),
    "trust.InferredTrust": StoredType(
        "trust.inference.infer.InferredTrust",
        "data posterior liking prob freshness crowd topics category",
    ),
    "trust.LinkPosterior": StoredType(
        "trust.inference.posterior.LinkPosterior", "prior claim evidence"
    ),
    "trust.LinkPrior": StoredType(
        "trust.inference.prior.LinkPrior", "parameters ordered exceptions"
    ),
    "trust.Opinion": StoredType(
        "trust.opinions.opinion.Opinion", "belief disbelief uncertainty base_rate"
    ),
    "trust.RatingOpinions": StoredType(
        "trust.opinions.from_ratings.RatingOpinions",
        "graph opinion common similarity min_common shape k",
    ),
    "trust.Topics": StoredType(
        "trust.inference.categories.Topics",
        "names of_item owner category common likelihood exceptions",
    ),
}

FORMAT_1: dict[str, Upgrade] = {
    "trust.Crowd": becomes("trust.Crowd"),
    "trust.DiscoveredTrust": becomes("trust.DiscoveredTrust"),
    "trust.Evidence": becomes("trust.Evidence"),
    "trust.IndirectTrust": becomes("trust.IndirectTrust"),
    "trust.InferredTrust": becomes("trust.InferredTrust"),
    "trust.LinkPosterior": becomes("trust.LinkPosterior"),
    "trust.LinkPrior": becomes("trust.LinkPrior"),
    "trust.Opinion": becomes("trust.Opinion"),
    "trust.RatingOpinions": becomes("trust.RatingOpinions"),
    "trust.Topics": becomes("trust.Topics"),
}
