"""What is stored of the ranker."""

from bayestrust.core.storage.records import StoredType, Upgrade, becomes

TYPES = {
    "posterior.Ranker": StoredType(
        "posterior.ranking.ranker.Ranker", "without_ratings with_ratings"
    ),
    "posterior.Strengths": StoredType(
        "posterior.ranking.train.Strengths", "offset power slopes low high misfit"
    ),
}

FORMAT_1: dict[str, Upgrade] = {
    "posterior.PickModel": becomes("posterior.Ranker"),
    "posterior.Strengths": becomes("posterior.Strengths"),
}
