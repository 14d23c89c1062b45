"""What is stored of data sets."""

from bayestrust.core.storage.records import StoredType, Upgrade, becomes

TYPES = {
    "data.Community": StoredType(
        "data.simulation.generate.Community",
        "links items scale user item rating time repeated truth",
    ),
    "data.Dataset": StoredType(
        "data.dataset.Dataset", "links items scale user item rating time repeated"
    ),
    "data.History": StoredType("data.simulation.truth.History", "user item early luck"),
    "data.IdIndex": StoredType("data.ids.IdIndex", "name labels"),
    "data.Influence": StoredType("data.simulation.truth.Influence", "weight turned exception"),
    "data.Links": StoredType(
        "data.links.Links", "users source target weight time repeated self_links learned"
    ),
    "data.Rows": StoredType("data.sparse.Rows", "start column entry value"),
    "data.Scale": StoredType("data.scale.Scale", "levels floors ceilings"),
    "data.Traits": StoredType("data.simulation.truth.Traits", "effect taste noise"),
    "data.Truth": StoredType(
        "data.simulation.truth.Truth",
        "declared items category user_traits item_traits influence history cutpoints levels",
    ),
}

FORMAT_1: dict[str, Upgrade] = {
    "data.Community": becomes("data.Community"),
    "data.Dataset": becomes("data.Dataset"),
    "data.History": becomes("data.History"),
    "data.IdIndex": becomes("data.IdIndex"),
    "data.Influence": becomes("data.Influence"),
    "data.Links": becomes("data.Links"),
    "data.Rows": becomes("data.Rows"),
    "data.Scale": becomes("data.Scale"),
    "data.Traits": becomes("data.Traits"),
    "data.Truth": becomes("data.Truth"),
}
