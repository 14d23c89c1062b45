"""Each algorithm against its equations, written plainly on dictionaries."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import bayestrust as bt
from bayestrust import recommend as rec
from bayestrust.posterior import RandomWalk
from bayestrust.recommend import base, neighbourhood

ALGORITHMS = [
    rec.UserCF(),
    rec.UserCF(neighbours=2, similarity="msd", min_common=2),
    rec.DistrustFiltered(neighbours=3, eta=0.5),
    rec.DistrustFiltered(weighted=True, neutral=0.3, eta=-1),
    rec.TrustWeighted(1),
    rec.TrustWeighted(2, neighbours=2),
    rec.TrustWeighted(4, neighbours=None, sigma=0.5),
    rec.RandomPropagation(1),
    rec.RandomPropagation(3, neighbours=2, gamma=0.45, min_common=2),
    rec.Combinatorial(2, neighbours=3, eta=0.25),
    rec.Composite(1),
    rec.Composite(3, neighbours=2, similarity="msd"),
]
WEIGHTS = [-1, -0.5, -0.25, 0, 0.25, 0.5, 0.5, 0.75, 1, 1]  # few values, so ties are common


def community(seed, users=14, items=9, weights=WEIGHTS):
    rng = np.random.default_rng(seed)
    user, item = np.nonzero(rng.random((users, items)) < rng.uniform(0.05, 0.8, items))
    source, target = np.nonzero(rng.random((users, users)) < 0.25)
    ratings = pd.DataFrame({"user": user, "item": item, "rating": rng.integers(-2, 3, len(user))})
    links = pd.DataFrame({"source": source, "target": target})
    return bt.Dataset(ratings, links.assign(weight=rng.choice(weights, len(links))), scale=(-2, 2))


def drawn_inputs(seed, draws=3):
    data, rng = community(seed), np.random.default_rng(seed)
    baselines = (rng.normal(0, 0.3, (len(index), draws)) for index in (data.users, data.items))
    return rec.Inputs(data, rng.choice(WEIGHTS, (len(data.links), draws)), *baselines)


def all_pairs(data):
    return np.indices((len(data.users), len(data.items)), np.int32).reshape(2, -1)


def best(scores, limit):
    ranked = sorted((s for s in scores.values() if s > 1e-9), reverse=True)[:limit]
    return {key: s for key, s in scores.items() if ranked and s >= ranked[-1] - 1e-9}


def mean(votes):
    total = sum(w for w, _ in votes)
    return sum(w * v for w, v in votes) / total if total > 0 else None


class Plain:
    def __init__(self, algorithm, inputs, draw):
        data, self.a = inputs.data, algorithm
        self.r = {user: {} for user in range(len(data.users))}
        self.w = {user: {} for user in self.r}
        for user, item, rating in zip(data.user, data.item, data.rating, strict=True):
            self.r[user][item] = rating
        links = data.links.source, data.links.target, inputs.weights[:, draw].tolist()
        for source, target, weight in zip(*links, strict=True):
            self.w[source][target] = weight
        self.b = inputs.user_baseline[:, draw, None] + inputs.item_baseline[:, draw]
        self.similar_to = [self.similar_items(k, len(data.items)) for k in range(len(data.items))]

    def similar_items(self, k, items):
        if not isinstance(self.a, rec.RandomPropagation):
            return {}
        scores = {}
        for other in set(range(items)) - {k}:
            rows = [r for r in self.r.values() if k in r and other in r]
            x, y = (np.array([r[m] - np.mean([*r.values()]) for r in rows]) for m in (k, other))
            if len(rows) >= self.a.min_common and x.any() and y.any():
                scores[other] = x @ y / math.sqrt(x @ x * (y @ y)) / (1 + math.exp(-len(rows) / 2))
        return best(scores, None)

    def similar(self, i, k):
        scores = {}
        for j, theirs in self.r.items():
            common = self.r[i].keys() & theirs.keys()
            if j != i and k in theirs and len(common) >= self.a.min_common:
                x, y = (np.array([r[m] for m in common]) for r in (self.r[i], theirs))
                if self.a.similarity == "msd":
                    scores[j] = 1 / (1 + np.mean((x - y) ** 2))
                elif x.std() and y.std():
                    scores[j] = np.corrcoef(x, y)[0, 1]
        return best(scores, self.a.neighbours)

    def own(self, i, j, k):
        if j != i and k in self.r[j]:
            return self.r[j][k]
        return mean([(s, self.r[j][m]) for m, s in self.similar_to[k].items() if m in self.r[j]])

    def neighbour_votes(self, i, j, k, step):
        """(weight, value, baseline of the raters behind it) for each neighbour of j who counts."""
        links = {n: w for n, w in self.w[j].items() if n != i and abs(w) >= self.a.sigma}
        answers = {n: self.answer(i, n, k, step + 1) for n, w in links.items() if w > 0}
        trusted = best({n: links[n] for n, a in answers.items() if a}, self.a.neighbours)
        votes = [(w, *answers[n]) for n, w in trusted.items()]
        m = mean([vote[:2] for vote in votes])
        for n, w in links.items():
            if w < 0 and m is not None and self.own(i, n, k) is not None:
                votes.append((-w, np.clip(2 * m - self.own(i, n, k), -2, 2), self.b[n, k]))
        return votes

    def answer(self, i, j, k, step):
        own = self.own(i, j, k)
        alone = None if own is None else (own, self.b[j, k])
        if step == self.a.depth or (j != i and k in self.r[j]):
            return alone
        closest = max([s for m, s in self.similar_to[k].items() if m in self.r[j]], default=0)
        theta = closest / (1 + math.exp(-step / 2))
        strongest = max([w for n, w in self.w[j].items() if n != i], default=0)
        votes = self.neighbour_votes(i, j, k, step)
        if not votes or (1 - theta) * strongest < getattr(self.a, "gamma", 0):
            return alone
        value = (1 - theta) * mean([(w, v) for w, v, _ in votes]) + theta * (own or 0)
        return value, mean([(w, b) for w, _, b in votes])

    def predict(self, i, k):
        a, w = self.a, self.w[i]
        if isinstance(a, rec.TrustWeighted):
            return (self.answer(i, i, k, 0) or [None])[0]
        similar = self.similar(i, k)
        if hasattr(a, "eta"):
            similar = {j: s for j, s in similar.items() if w.get(j, 1) >= a.eta}
        if getattr(a, "weighted", False):
            similar = {j: s * max(w.get(j, a.neutral), 0) for j, s in similar.items()}
        if isinstance(a, rec.Composite):
            similar = {j: s for j, s in similar.items() if not w.get(j)}
        votes = [(s, self.b[i, k] + self.r[j][k] - self.b[j, k]) for j, s in similar.items()]
        if isinstance(a, rec.Composite):
            votes += [(t, self.b[i, k] + v - b) for t, v, b in self.neighbour_votes(i, i, k, 0)]
        if isinstance(a, rec.Combinatorial) and (
            neighbour_votes := self.neighbour_votes(i, i, k, 0)
        ):
            alpha = sum(similar.values()) / (
                sum(similar.values()) + sum(t for t, _, _ in neighbour_votes)
            )
            return alpha * (mean(votes) or 0) + (1 - alpha) * mean([v[:2] for v in neighbour_votes])
        return mean(votes)


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=repr)
def test_every_draw_matches_the_plain_version(algorithm):
    for seed in range(3):
        inputs = drawn_inputs(seed)
        user, item = all_pairs(inputs.data)
        value = algorithm.estimate(inputs, user, item).value
        assert np.isfinite(value).mean() > 0.15
        for draw in range(inputs.draws):
            plain = Plain(algorithm, inputs, draw)
            expected = np.array([*map(plain.predict, user, item)], float)
            np.testing.assert_allclose(value[:, draw], expected, atol=1e-5)


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, RandomWalk(seed=3)], ids=repr)
def test_contributions_add_up_and_follow_real_links(algorithm):
    inputs = drawn_inputs(7)
    data, (users, items) = inputs.data, all_pairs(inputs.data)
    estimate = algorithm.estimate(inputs, users, items)
    given = dict(zip(zip(data.user, data.item, strict=True), data.rating, strict=True))
    for user, item, value, raters, spread in zip(users, items, *estimate, strict=True):
        rows, reached = algorithm.contributions(inputs, user, item), np.isfinite(value)
        assert (np.diff(rows.share.sum(1)) <= 0).all()
        share, votes = rows.share[:, reached], rows.value[:, reached]
        assert np.allclose(rows.share.sum(0), reached)
        assert np.allclose((share * votes).sum(0), value[reached], atol=1e-5)
        assert np.allclose(1 / (share**2).sum(0), raters[reached])
        assert np.allclose(
            (share * (votes - value[reached]) ** 2).sum(0), spread[reached], atol=1e-5
        )
        ratings = list(zip(rows.person, rows.item, strict=True))
        assert len(set(ratings)) == len(ratings) and (user, item) not in ratings
        assert [given[key] for key in ratings] == rows.rating.tolist()
        for person, path, links in zip(rows.person, rows.path, rows.links, strict=True):
            assert (path[0], path[-1]) == (user, person)
            if len(links):
                assert data.links.source[links].tolist() == path[:-1].tolist()
                assert data.links.target[links].tolist() == path[1:].tolist()


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=repr)
def test_row_order_spelling_and_origin_of_the_scale_change_nothing(algorithm):
    data = community(11, users=30, items=14)
    user, item = all_pairs(data)
    pairs = pd.DataFrame({"user": data.users.labels[user], "item": data.items.labels[item]})

    def respelled(table):
        ids = table.columns.intersection(["user", "item", "source", "target"])
        return table.assign(**{name: table[name].map(lambda n: f"é/{-n}") for name in ids})

    ratings, links = (
        respelled(t).sample(frac=1, random_state=0) for t in (data.ratings, data.trust)
    )
    other = bt.Dataset(ratings.assign(rating=ratings.rating + 3), links, scale=(1, 5))
    expected = algorithm.predict(data, pairs) + 3
    assert np.isfinite(expected).mean() > 0.15
    np.testing.assert_allclose(algorithm.predict(other, respelled(pairs)), expected, atol=1e-5)


@pytest.mark.parametrize("algorithm", [*ALGORITHMS[1::2], ALGORITHMS[8], RandomWalk()], ids=repr)
def test_a_pair_gets_the_same_estimate_in_any_batch(algorithm, monkeypatch):
    inputs = drawn_inputs(5)
    user, item = all_pairs(inputs.data)
    whole = np.array(algorithm.estimate(inputs, user, item))
    monkeypatch.setattr(neighbourhood, "EDGES_PER_BLOCK", 20)
    monkeypatch.setattr(base, "CELLS_PER_BLOCK", 400)
    some = np.random.default_rng(0).integers(len(user), size=90)
    np.testing.assert_allclose(
        algorithm.estimate(inputs, user[some], item[some]), whole[:, some], atol=1e-6
    )


def test_walks_average_to_eq_11():
    data = community(2, weights=[0.25, 0.5, 1])
    plain, (user, item), draws = rec.Inputs.plain(data), all_pairs(data), 10_000
    columns = plain.weights, plain.user_baseline, plain.item_baseline
    inputs = rec.Inputs(data, *(np.repeat(column, draws, axis=1) for column in columns))
    walk = RandomWalk(3, seed=1)
    walks = walk.estimate(inputs, user, item).value.astype(float)
    exact = rec.RandomPropagation(3).estimate(plain, user, item).value[:, 0]
    assert (np.isnan(walks) == np.isnan(exact)[:, None]).all()
    varies = walks.std(1) > 0.1
    np.testing.assert_allclose(walks.mean(1)[~varies], exact[~varies], atol=0.01)
    z = (walks.mean(1) - exact)[varies] / walks[varies].std(1) * math.sqrt(draws)
    # Walks are skewed, so z is near normal only with many draws. The bound is Bonferroni's.
    assert len(z) > 40 and np.abs(z).max() < -ndtri(1e-4 / (2 * len(z)))
    assert abs(z.std() - 1) < 4 / math.sqrt(2 * len(z))
    assert (replace(walk, seed=2).estimate(inputs, user, item).value != walks)[varies].any()
