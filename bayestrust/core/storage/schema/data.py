"""What is stored of data sets."""

from bayestrust.core.storage.records import Fields, Record, StoredType, Upgrade, becomes

TYPES = {
    "data.Community": StoredType(
        "data.simulation.generate.Community",
        "links items scale user item rating time repeated truth",
    ),
    "data.Dataset": StoredType(
        "data.dataset.Dataset", "links items scale user item rating time repeated"
    ),
    "data.EntityParameters": StoredType(
        "data.simulation.model.EntityParameters", "effect factors noise_scale"
    ),
    "data.IdIndex": StoredType("data.ids.IdIndex", "name labels"),
    "data.Links": StoredType(
        "data.links.Links", "users source target weight time repeated self_links learned"
    ),
    "data.RatingHistory": StoredType(
        "data.simulation.model.RatingHistory", "user item early uniform"
    ),
    "data.Rows": StoredType("data.sparse.Rows", "start column entry value"),
    "data.Scale": StoredType("data.scale.Scale", "levels floors ceilings"),
    "data.TrueLinks": StoredType("data.simulation.model.TrueLinks", "weight turned exception"),
    "data.Truth": StoredType(
        "data.simulation.truth.Truth",
        "declared items category genres user_traits item_traits true_links "
        "history cutpoints levels",
    ),
}


def _truth(fields: Fields) -> Record:
    genres = ("drama", "comedy", "thriller", "animation", "documentary")
    return becomes("data.Truth", true_links="influence")({**fields, "genres": genres})


FORMAT_1: dict[str, Upgrade] = {
    "data.Community": becomes("data.Community"),
    "data.Dataset": becomes("data.Dataset"),
    "data.History": becomes("data.RatingHistory", uniform="luck"),
    "data.IdIndex": becomes("data.IdIndex"),
    "data.Influence": becomes("data.TrueLinks"),
    "data.Links": becomes("data.Links"),
    "data.Rows": becomes("data.Rows"),
    "data.Scale": becomes("data.Scale"),
    "data.Traits": becomes("data.EntityParameters", factors="taste", noise_scale="noise"),
    "data.Truth": _truth,
}
