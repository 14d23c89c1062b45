"""What is stored of inferred trust and opinions."""

import numpy as np

from bayestrust.core.storage.records import Fields, Record, StoredType, Upgrade, becomes

_INFERRED_FIELDS = "data posterior liking prob time_decay messages categories category"

TYPES = {
    "trust.CategoryLikelihood": StoredType(
        "trust.inference.categories.CategoryLikelihood",
        "items overall_row category common ratio exception_prob",
    ),
    "trust.DiscoveredTrust": StoredType(
        "trust.inference.discover.DiscoveredTrust", f"{_INFERRED_FIELDS} columns compared fdr"
    ),
    "trust.IndirectTrust": StoredType("trust.inference.indirect.IndirectTrust", "table prob depth"),
    "trust.InferredTrust": StoredType("trust.inference.result.InferredTrust", _INFERRED_FIELDS),
    "trust.ItemCategories": StoredType(
        "trust.inference.categories.ItemCategories", "names of_item"
    ),
    "trust.LinkLikelihood": StoredType(
        "trust.inference.likelihood.LinkLikelihood", "link common relative log_peak"
    ),
    "trust.LinkPosterior": StoredType(
        "trust.inference.posterior.LinkPosterior", "prior declared_bin likelihood"
    ),
    "trust.LinkPrior": StoredType(
        "trust.inference.prior.LinkPrior",
        "parameters ordered exception_prob exception_table grid declared_steps",
    ),
    "trust.MeanFieldMessages": StoredType(
        "trust.inference.messages.MeanFieldMessages",
        "mean_liking coupling_mean coupling_mean_square field_mean field_variance "
        "max_cavity_liking",
    ),
    "trust.Opinion": StoredType(
        "trust.opinions.opinion.Opinion", "belief disbelief uncertainty base_rate"
    ),
    "trust.RatingOpinions": StoredType(
        "trust.opinions.from_ratings.RatingOpinions",
        "graph opinion common similarity min_common shape k",
    ),
    "trust.WeightGrid": StoredType("trust.inference.grid.WeightGrid", "floor strengths"),
}


def _link_prior(old: Fields) -> Record:
    fields = {
        "parameters": old["parameters"],
        "ordered": old["ordered"],
        "exception_prob": old["exceptions"],
        "exception_table": np.append(np.full(32, 2 / 3 / 32), 1 / 3),
        "grid": Record("trust.WeightGrid", {"floor": 0.3, "strengths": 16}),
        "declared_steps": 20,
    }
    return Record("trust.LinkPrior", fields)


def _messages(old: Fields) -> Record:
    coupling_mean, coupling_mean_square = map(np.ascontiguousarray, old["moments"])
    fields = {
        "mean_liking": old["liking"],
        "coupling_mean": coupling_mean,
        "coupling_mean_square": coupling_mean_square,
        "field_mean": old["pull"],
        "field_variance": old["doubt"],
        "max_cavity_liking": 0.99,
    }
    return Record("trust.MeanFieldMessages", fields)


def _category_likelihood(old: Fields) -> Record:
    fields = {
        "items": Record("trust.ItemCategories", {"names": old["names"], "of_item": old["of_item"]}),
        "overall_row": old["owner"],
        "category": old["category"],
        "common": old["common"],
        "ratio": old["likelihood"],
        "exception_prob": old["exceptions"],
    }
    return Record("trust.CategoryLikelihood", fields)


_INFERRED_NAMES_1 = {"time_decay": "freshness", "messages": "crowd", "categories": "topics"}

FORMAT_1: dict[str, Upgrade] = {
    "trust.Crowd": _messages,
    "trust.DiscoveredTrust": becomes("trust.DiscoveredTrust", **_INFERRED_NAMES_1),
    "trust.Evidence": becomes("trust.LinkLikelihood"),
    "trust.IndirectTrust": becomes("trust.IndirectTrust"),
    "trust.InferredTrust": becomes("trust.InferredTrust", **_INFERRED_NAMES_1),
    "trust.LinkPosterior": becomes(
        "trust.LinkPosterior", declared_bin="claim", likelihood="evidence"
    ),
    "trust.LinkPrior": _link_prior,
    "trust.Opinion": becomes("trust.Opinion"),
    "trust.RatingOpinions": becomes("trust.RatingOpinions"),
    "trust.Topics": _category_likelihood,
}
