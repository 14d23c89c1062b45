"""What is stored of ledgers and markets."""

from bayestrust.core.storage.records import StoredType, Upgrade, becomes

TYPES = {
    "reputation.Book": StoredType(
        "reputation.book.Book",
        "client provider last transitions tally trust likelihood clock opened firm chain newest",
    ),
    "reputation.Ledger": StoredType(
        "reputation.ledger.Ledger",
        "thresholds outcomes clients providers _pairs _book _weights _latest",
    ),
    "reputation.Roster": StoredType("data.roster.Roster", "name labels"),
    "reputation.Simulation": StoredType(
        "reputation.market.simulate.Simulation", "name policies totals log"
    ),
    "reputation.Weights": StoredType("reputation.singh.Weights", "adviser tenths acquainted"),
}

FORMAT_1: dict[str, Upgrade] = {
    "reputation.Book": becomes("reputation.Book"),
    "reputation.Ledger": becomes("reputation.Ledger"),
    "reputation.Roster": becomes("reputation.Roster"),
    "reputation.Simulation": becomes("reputation.Simulation"),
    "reputation.Weights": becomes("reputation.Weights"),
}
