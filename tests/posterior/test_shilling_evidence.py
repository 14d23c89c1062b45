"""The odds of an attack, against a plain version, and on data that is hard to judge."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta, betabinom, dirichlet_multinomial, norm

import bayestrust as bt
from bayestrust.evaluate import inject
from bayestrust.posterior.shilling import scan
from bayestrust.posterior.shilling.camps import share_a_taste
from bayestrust.posterior.shilling.cohorts import Cohorts
from bayestrust.posterior.shilling.evidence import Norms, Tables, log_likelihoods
from bayestrust.posterior.shilling.screening import Screening
from bayestrust.posterior.shilling.shape import ItemShapes, Shapes
from bayestrust.posterior.shilling.traits import ItemRaters

DATED = bt.datasets.simulate(seed=2, drift=0.3)
DATA = DATED.replaced(time=None)
BARE = DATA.with_trust(None)
RECORD = DATA.ratings.groupby("item")["rating"].agg(["mean", "size"])
POOR = RECORD.query("15 <= size <= 60")["mean"].nsmallest(4).index
LOVED = RECORD.query("size >= 100")["mean"].nlargest(4).index


def lomax(count, median):
    return median / (count + median) - median / (count + median + 1)


def bb(count, total, mean, concentration):
    return betabinom.pmf(count, total, mean * concentration, (1 - mean) * concentration)


def sizes(cohort, rest):
    return lomax(cohort + rest, 7) * bb(cohort, cohort + rest, 0.3, 8)


def ordinary(a, b, c, d):
    rate = (c + 0.25 * 6) / (c + d + 6)
    leaned = 2 * rate / (1 + rate)  # twice the odds
    agreement = 1 / (1 / (c + d + 6) + 1 / 30)
    return sizes(a + b, c + d) * bb(c, c + d, 0.25, 6) * bb(a, a + b, leaned, agreement)


@pytest.mark.parametrize("table", [(40, 0, 1, 9), (12, 3, 20, 30), (200, 0, 0, 0), (5, 0, 0, 1)])
def test_the_three_explanations_follow_the_manual(table):
    a, b, c, d = table
    by_size = {
        k: lomax(k, 30) * k**2 / (k**2 + 100) * ordinary(a - k, b, c, d) for k in range(5, a + 1)
    }
    unanimous = beta.moment(6, c + 1, d + 1)
    divided = bb(a, a + b, (c + 1) / (c + d + 2), 1 / (1 / (c + d + 2) + 1 / 10))
    crowd = sum(lomax(k, 30) * sizes(a + b - k, c + d) for k in range(5, a + b + 1))
    crowd *= (unanimous * (b == 0) + (1 - unanimous) * divided) / (c + d + 1)
    attack = sum(by_size.values())

    norms = Norms(*np.c_[[0.3, 8, 0.25, 6, np.log(2), 7]])
    no_shape = Shapes(np.zeros((1, 21)))
    *found, fakes = np.ravel(log_likelihoods(Tables(*np.c_[list(table)]), norms, no_shape))
    assert found == pytest.approx(np.log([ordinary(*table), crowd, attack]))
    assert fakes == pytest.approx(sum(k * p for k, p in by_size.items()) / attack)


SPREADS = np.array([0.3, 0.45, 0.65, 0.9, 1.25, 1.75, 2.5, 4.0])


def test_the_shape_of_the_other_ratings_follows_the_manual():
    usual, counts = np.array([0.1, 0.15, 0.2, 0.3]), np.array([2, 0, 1, 3])
    weights = np.arange(1, 9) / 36

    def plain(share, spread):
        cutpoints = norm.ppf(usual.cumsum())
        mean = cutpoints[-1] + spread * norm.ppf(share)
        graded = np.diff(norm.cdf(cutpoints, mean, spread), prepend=0) / (1 - share) + usual / 1000
        return dirichlet_multinomial.pmf(counts, 100 * graded / graded.sum(), 6)

    shapes = Shapes(ItemShapes(usual, weights).log_probability(counts[None]))
    many, few = shapes.given(np.array([0, 0]), np.array([75, 2]), np.array([6, 6]))
    expected = [weights @ [plain(share, s) for s in SPREADS] for share in (75.5 / 82, 2.5 / 9)]
    assert many - few == pytest.approx(np.log(expected[0] / expected[1]), abs=0.02)


@pytest.mark.parametrize("polarising", [0.0, 0.3])
def test_the_share_of_items_that_polarise_is_learned(polarising):
    rng = np.random.default_rng(0)
    spread = np.where(rng.random(1000) < polarising, 3.0, 0.8)
    score = rng.normal(rng.normal(0, 0.4, 1000), spread, (80, 1000))
    level = np.digitize(score, [-1.5, -0.7, 0.1, 0.9])
    counts = (level[..., None] == np.arange(5)).sum(axis=0)
    learned = ItemShapes.of(counts, 4).spread_shares
    assert learned[SPREADS > 1.2].sum() == pytest.approx(polarising, abs=0.05)


@pytest.mark.parametrize(("attack", "crowd"), [(30, 1), (300, 100), (1e9, 1)])
def test_the_wary_odds_follow_the_manual(attack, crowd, monkeypatch):
    """Without a graph, only the cohort of all raters is given any evidence of an attack."""
    target = RECORD.query("6 <= size <= 10")["mean"].idxmin()
    data = inject(BARE, "average", target, profiles=80, mimic="blend")
    learned = Screening.of(data)
    audience = ItemRaters.of(data, data.items.codes(pd.Index([target])), learned.yardsticks, [])
    cohorts = Cohorts.of(data, audience, np.ones(len(audience.user), bool), learned.yardsticks)

    def given(tables, norms, shapes):
        ones, is_pushed_by_all = np.ones(len(tables.rest)), (tables.rest == 0) & (tables[0] >= 80)
        is_first = is_pushed_by_all & (is_pushed_by_all.cumsum() == 1)
        return 0 * ones, np.log(crowd) * ones, np.where(is_first, np.log(attack), -99), 80 * ones

    monkeypatch.setattr(scan, "log_likelihoods", given)
    (found,) = scan.scan(cohorts, learned.norms, learned.item_shapes, False, 0.03)
    odds = 0.01 / 2 * attack / (1 + 0.05 * crowd)
    odds /= 1 + odds / 0.95
    assert found.probability == pytest.approx(odds / (1 + odds))


def test_sinking_is_judged_as_pushing_on_the_mirrored_scale():
    target = RECORD.query("6 <= size <= 10")["mean"].idxmin()
    pushed = inject(BARE, "average", target, profiles=80, mimic="blend").ratings
    up, down = (
        Screening.of(bt.Dataset(table)).suspects
        for table in (pushed, pushed.assign(rating=6 - pushed["rating"]))
    )
    assert len(up.user) >= 80 and (up.direction != down.direction).all()
    assert up.probability == pytest.approx(down.probability)


def caught(attacked):
    """How many fakes, and how many honest users, are set aside."""
    users = Screening.of(attacked).set_aside_users
    return (users >= len(DATA.users)).sum(), (users < len(DATA.users)).sum()


@pytest.mark.parametrize("attack", ["random", "average", "bandwagon", "segment", "love-hate"])
@pytest.mark.parametrize("mimic", [None, "copy", "blend"])
def test_coordination_gives_every_attack_away_without_links_or_times(attack, mimic):
    targets = LOVED if attack == "love-hate" else POOR
    fakes, honest = caught(inject(BARE, attack, targets, profiles=40, mimic=mimic))
    assert fakes >= 37 and honest <= 3


def test_trust_or_timing_alone_gives_away_fakes_that_share_nothing_else():
    attacked = inject(DATED, "average", POOR[0], profiles=40, mimic="blend")
    is_aimed = attacked.user >= len(DATA.users)
    is_aimed &= attacked.item == DATA.items.code(POOR[0])
    in_a_burst = attacked.replaced(time=np.where(is_aimed, DATED.time[4000], attacked.time))
    assert caught(attacked.with_trust(None)) == (0, 0)
    for data in (attacked, in_a_burst.with_trust(None)):
        fakes, honest = caught(data)
        assert fakes >= 37 and honest <= 3


def test_a_ring_that_has_won_trust_is_given_away_by_its_links():
    attacked = inject(DATA, "average", POOR[0], profiles=40, mimic="blend", ring=3, links=120)
    assert (Screening.of(attacked).trusted >= len(DATA.users)).sum() == 40
    fakes, honest = caught(attacked)
    assert fakes >= 37 and honest <= 3


def test_the_fakes_of_a_clear_attack_are_beyond_doubt_though_some_have_won_trust():
    attacked = inject(DATA, "average", POOR[0], profiles=150, ring=3, links=20)
    assert DATA.items.code(POOR[0]) not in Screening.of(attacked).doubted_items


def test_without_a_graph_a_spike_is_doubted_but_never_set_aside():
    target = RECORD.query("6 <= size <= 10")["mean"].idxmin()
    screening = Screening.of(inject(BARE, "average", target, profiles=80, mimic="blend"))
    assert not len(screening.set_aside_users)
    clear = screening.suspects.select(screening.suspects.probability > 0.1)
    assert clear.item.tolist() == [BARE.items.code(target)] * 80
    assert BARE.items.code(target) in screening.doubted_items and len(screening.doubted_items) <= 2


def test_a_second_attack_on_one_item_is_found_behind_the_first():
    bare = pd.DataFrame({"user": [f"bare {k}" for k in range(150)], "item": POOR[0], "rating": 5})
    fakes, honest = caught(inject(DATA, "average", POOR[0], profiles=30).extend(bare))
    assert fakes >= 177 and honest <= 3


def test_editions_that_share_their_ratings_are_no_attack():
    loved = BARE.ratings[BARE.ratings["item"].isin(LOVED)]
    editions = pd.concat(loved.assign(item=loved["item"] + f" {k}") for k in range(3))
    assert caught(BARE.extend(editions)) == (0, 0)


@pytest.mark.parametrize("seed", range(4))
def test_honest_communities_lose_no_rating(seed):
    data = bt.datasets.simulate(seed=seed, links=300 * (1 + seed), trends=0.8, newcomers=0.3)
    liked = bt.Dataset(data.ratings.assign(rating=1 * (data.rating > 3)), data.trust)
    assert [len(Screening.of(each).set_aside_users) for each in (data, liked)] == [0, 0]


@pytest.mark.parametrize("seed", range(3))
def test_camps_with_tastes_of_their_own_are_no_attack(seed):
    """Four camps of 100 mostly pick the items that they like best."""
    rng, user = np.random.default_rng(seed), np.arange(400).repeat(20)
    taste = rng.normal(size=(4, 60)).repeat(100, axis=0)
    weight = 2.3 * (taste > 0.5) - np.log(np.arange(1, 61)) / 2
    item = np.argsort(-weight - rng.gumbel(size=weight.shape))[:, :20].ravel()
    rating = rng.normal(3 + taste[user, item], 0.3).round().clip(1, 5)
    data = bt.Dataset(pd.DataFrame({"user": user, "item": item, "rating": rating}))
    assert not len(Screening.of(data).set_aside_users)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("loves_its_own", [False, True])
def test_two_camps_that_answer_one_survey_are_no_attack(seed, loves_its_own):
    """Each of 400 people answers 25 of 30 questions."""
    rng, user = np.random.default_rng(seed), np.arange(400).repeat(25)
    item, taste = rng.random((400, 30)).argsort()[:, :25].ravel(), rng.normal(size=(2, 30))
    taste = np.where(taste == taste.max(axis=0), 1.5, -1) if loves_its_own else 1.3 * taste
    rating = rng.normal(3 + taste[(user < 150).astype(int), item], 0.2).round().clip(1, 5)
    table = pd.DataFrame({"user": user, "item": item, "rating": rating})
    assert not len(Screening.of(bt.Dataset(table, scale=(1, 5))).set_aside_users)


@pytest.mark.parametrize("attack", ["love-hate", "segment"])
def test_a_few_honest_people_among_fakes_make_no_camp(attack, real_data):
    data = real_data("filmtrust")
    loved = data.ratings.groupby("item")["rating"].sum().nlargest(5).index
    attacked = inject(data, attack, loved, profiles=40)
    fakes = np.arange(len(data.users), len(attacked.users))
    busiest = np.argsort(np.bincount(data.user))[-4:]
    assert not share_a_taste(attacked, np.r_[busiest, fakes])


@pytest.mark.parametrize(("items", "attack"), [(20, "average"), (40, "bandwagon")])
def test_an_attack_on_much_of_a_small_catalogue_is_no_camp(items, attack):
    data = bt.datasets.simulate(items=items, ratings=3000)
    poor = data.ratings.groupby("item")["rating"].mean().nsmallest(5).index
    aside = Screening.of(inject(data, attack, poor, profiles=40)).set_aside_users
    assert (aside >= len(data.users)).sum() == 40


def test_setting_most_raters_aside_comes_with_a_warning():
    with pytest.warns(bt.DataWarning, match="raters look fake.*screen=False"):
        Screening.of(inject(DATA, "average", POOR, profiles=400, filler=10))


def test_no_film_of_early_ciaodvd_loses_its_ratings(real_data):
    data = real_data("ciaodvd")
    early = data.select(np.argsort(data.time, kind="stable")[: len(data) * 4 // 5])
    assert not len(Screening.of(early).set_aside_users)


def test_a_fit_of_the_first_format_keeps_what_it_set_aside_and_can_be_updated():
    fit = bt.load(Path(__file__).parents[1] / "saved/format1/fit-screened.nc")
    assert len(fit.set_aside) == 19 and fit.suspects.empty
    later = fit.update(pd.DataFrame({"user": ["passer-by"], "item": "unrelated", "rating": 3}))
    assert set(fit.set_aside["user"]) <= set(later.suspects["user"])
    assert later.predict(fit.set_aside)["mean"].between(1, 5).all()
