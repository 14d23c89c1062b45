"""What is stored of data sets."""

from dataclasses import replace

import numpy as np

from bayestrust.core.storage.records import Fields, Record, StoredType, Upgrade, becomes

_DATASET = (
    "links items scale user item rating time repeated unrated unrated_codes implicit events "
    "context user_features item_features"
)
_ONLY_RATINGS = dict.fromkeys(["unrated", "events", "context", "user_features", "item_features"])
_ONLY_RATINGS |= {"implicit": False, "unrated_codes": ()}

TYPES = {
    "data.Community": StoredType("data.simulation.generate.Community", f"{_DATASET} truth"),
    "data.Dataset": StoredType("data.dataset.Dataset", _DATASET),
    "data.Drift": StoredType("data.simulation.timeline.Drift", "overall users items"),
    "data.Encoding": StoredType("data.features.Encoding", "kind log_unit centre sd"),
    "data.EntityParameters": StoredType(
        "data.simulation.model.EntityParameters", "effect factors noise_scale"
    ),
    "data.Events": StoredType("data.events.Events", "row count time"),
    "data.Features": StoredType("data.features.Features", "table encodings source levels matrix"),
    "data.IdIndex": StoredType("data.ids.IdIndex", "name labels"),
    "data.Links": StoredType(
        "data.links.Links", "users source target weight time repeated self_links learned max_weight"
    ),
    "data.Paths": StoredType(
        "data.simulation.timeline.Paths", "slope step step_time amplitude cycles phase"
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
        "history cutpoints levels time period drift arrival release",
    ),
}


def _truth(fields: Fields) -> Record:
    """Format 1 simulated four years in which nothing drifted, and everyone was there throughout."""
    period = np.array(["2021-01-01", "2024-12-31"], "datetime64[us]")
    added = {
        "genres": ("drama", "comedy", "thriller", "animation", "documentary"),
        "time": None,  # its community holds the times
        "period": period,
        "drift": None,
        "arrival": np.full(len(fields["user_traits"].effect), period[0]),
        "release": np.full(len(fields["category"]), period[0]),
    }
    return becomes("data.Truth", true_links="influence")(fields | added)


def _community(fields: Fields) -> Record:
    truth = replace(fields["truth"], time=fields["time"])
    return becomes("data.Community")(fields | _ONLY_RATINGS | {"truth": truth})


FORMAT_1: dict[str, Upgrade] = {
    "data.Community": _community,
    "data.Dataset": lambda fields: becomes("data.Dataset")(fields | _ONLY_RATINGS),
    "data.History": becomes("data.RatingHistory", uniform="luck"),
    "data.IdIndex": becomes("data.IdIndex"),
    "data.Influence": becomes("data.TrueLinks"),
    "data.Links": lambda fields: becomes("data.Links")(fields | {"max_weight": 1.0}),
    "data.Rows": becomes("data.Rows"),
    "data.Scale": becomes("data.Scale"),
    "data.Traits": becomes("data.EntityParameters", factors="taste", noise_scale="noise"),
    "data.Truth": _truth,
}
