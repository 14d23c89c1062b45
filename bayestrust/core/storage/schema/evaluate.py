"""What is stored of evaluations."""

from bayestrust.core.storage.records import StoredType, Upgrade, becomes

TYPES = {
    "evaluate.AttackReport": StoredType(
        "evaluate.attacks.simulate.AttackReport", "table targets profiles n"
    ),
    "evaluate.CrossValidation": StoredType(
        "evaluate.cross_validation.CrossValidation",
        "table calibration tuning predictions by folds notes",
    ),
    "evaluate.NetworkComparison": StoredType(
        "evaluate.networks.compare.NetworkComparison",
        "table strengths by_user log_score ratings tastes",
    ),
}

FORMAT_1: dict[str, Upgrade] = {
    "evaluate.AttackReport": becomes("evaluate.AttackReport"),
    "evaluate.CrossValidation": becomes("evaluate.CrossValidation"),
    "evaluate.NetworkComparison": becomes("evaluate.NetworkComparison"),
}
