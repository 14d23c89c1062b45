"""What is stored of the algorithms."""

from bayestrust.core.storage.records import StoredType, Upgrade, becomes

TYPES = {
    "recommend.Combinatorial": StoredType(
        "recommend.hybrid.Combinatorial", "depth neighbours sigma similarity min_common eta"
    ),
    "recommend.Composite": StoredType(
        "recommend.hybrid.Composite", "depth neighbours sigma similarity min_common"
    ),
    "recommend.DistrustFiltered": StoredType(
        "recommend.user_cf.DistrustFiltered",
        "neighbours similarity min_common eta weighted neutral",
    ),
    "recommend.RandomPropagation": StoredType(
        "recommend.random_propagation.RandomPropagation", "depth neighbours sigma gamma min_common"
    ),
    "recommend.TrustWeighted": StoredType(
        "recommend.trust_weighted.TrustWeighted", "depth neighbours sigma"
    ),
    "recommend.UserCF": StoredType("recommend.user_cf.UserCF", "neighbours similarity min_common"),
}

FORMAT_1: dict[str, Upgrade] = {
    "recommend.Combinatorial": becomes("recommend.Combinatorial"),
    "recommend.Composite": becomes("recommend.Composite"),
    "recommend.DistrustFiltered": becomes("recommend.DistrustFiltered"),
    "recommend.RandomPropagation": becomes("recommend.RandomPropagation"),
    "recommend.TrustWeighted": becomes("recommend.TrustWeighted"),
    "recommend.UserCF": becomes("recommend.UserCF"),
}
