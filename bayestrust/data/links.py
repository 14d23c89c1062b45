"""Directed, signed links between users."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayestrust.core.errors import DataWarning, InputError
from bayestrust.data import tables
from bayestrust.data.columns import LEARNED
from bayestrust.data.ids import IdIndex
from bayestrust.data.link_tables import check_one_target_a_row, link_table, link_weights
from bayestrust.data.repeats import distinct_rows, joined_order, joined_times, latest_rows
from bayestrust.data.spare_columns import GAPS, words
from bayestrust.data.sparse import Rows, group_rows
from bayestrust.data.splicing import with_more_rows
from bayestrust.data.yes_no import NO

if TYPE_CHECKING:
    import networkx as nx

# Where a smaller share of the linked users has rated, the ids are probably mismatched.
_FEW_MATCHES = 0.05


@dataclass(frozen=True, eq=False)
class Links:
    """Distinct, directed links with weights in [-1, 1], indexed for many questions to one graph.

    `Links.of` makes them from a table or a graph.

    Attributes
    ----------
    users : IdIndex
        The users' ids.
    source, target : ndarray
        The codes of the user who trusts and of the user who is trusted.
    weight : ndarray
        Positive for trust, negative for distrust.
    time : ndarray or None
        When each link was made.
    repeated : int
        How many links were replaced by a later one.
    self_links : int
        How many links from a user to themselves were dropped.
    learned : bool
        Whether the links were learned from ratings, which then cannot be used to test them.
        Tables and graphs carry this as `learned_from_ratings`, in their `attrs` and `graph`
        or as a column.
    max_weight : float
        What the weights were divided by.

    Examples
    --------
    >>> table = pd.DataFrame({"source": "ann", "target": ["bob", "cy"], "weight": [1, -0.5]})
    >>> links = Links.of(table)
    >>> links.source.tolist(), links.target.tolist(), links.users.labels.tolist()
    ([0, 0], [1, 2], ['ann', 'bob', 'cy'])
    """

    users: IdIndex
    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    time: np.ndarray | None = None
    repeated: int = 0
    self_links: int = 0
    learned: bool = False
    max_weight: float = 1.0

    @classmethod
    def of(cls, trust: Any, users: IdIndex | None = None, max_weight: float = 1.0) -> Links:
        """Index links. Of a repeated link the latest counts, and self-links are dropped.

        Parameters
        ----------
        trust : table, networkx graph, matrix, Links or None
            A pandas, polars or Arrow table has `source` and `target`, and optionally `weight`
            and `time`, under any names that `read` knows. An undirected edge is two links. A
            matrix is sparse, or a DataFrame labelled by users, with a row for each source. A
            result whose `links` is one of these serves too.
        users : IdIndex, optional
            Ids whose codes are to be kept. Other users are added after them.
        max_weight : float
            Weights are divided by this, and must then lie in [-1, 1].

        Returns
        -------
        Links
            The links, with weight 1 where none is given.

        Examples
        --------
        >>> import networkx as nx
        >>> Links.of(nx.Graph([("ann", "bob", {"weight": 8})]), max_weight=10).to_frame()
          source target  weight
        0    ann    bob     0.8
        1    bob    ann     0.8
        """
        trust = getattr(trust, "links", trust) if not isinstance(trust, pd.DataFrame) else trust
        if isinstance(trust, Links):
            if (users is None or users is trust.users) and max_weight == 1:
                return trust
            links = cls.of(trust.to_frame(), users, max_weight)
            return replace(links, max_weight=trust.max_weight * max_weight)
        users = IdIndex.empty("user") if users is None else users
        if trust is None:
            none = np.empty(0, np.int32)
            return cls(users, none, none, np.empty(0))
        nodes = list(trust) if hasattr(trust, "adj") and hasattr(trust, "is_directed") else []
        learned, trust = is_learned(trust), link_table(trust)
        learned = learned or is_learned(trust)  # A column shows only in the table.
        weight, time = link_weights(trust, max_weight), tables.field_times(trust, "trust")
        users, source = users.extend(trust["source"])
        known = len(users)
        users, target = users.extend(trust["target"])
        check_one_target_a_row(trust, users.labels[:known], users.labels[known:])
        users = users.extend(nodes)[0] if nodes else users
        distinct = latest_rows(source, target, time)
        kept = distinct[source[distinct] != target[distinct]]
        return replace(
            cls(users, source, target, weight, time, learned=learned).select(kept),
            repeated=len(source) - len(distinct),
            self_links=len(distinct) - len(kept),
            max_weight=float(max_weight),
        )

    def __len__(self) -> int:
        return len(self.source)

    def select(self, rows: np.ndarray) -> Links:
        """Keep some of the links.

        Parameters
        ----------
        rows : ndarray
            Their positions, each at most once, or a mask.

        Returns
        -------
        Links
            Those links, among the same users.

        Examples
        --------
        >>> table = pd.DataFrame({"source": "ann", "target": ["bob", "cy"], "weight": [1, -0.5]})
        >>> links = Links.of(table)
        >>> links.select(links.weight < 0).to_frame()
          source target  weight
        0    ann     cy    -0.5
        """
        rows = distinct_rows(rows, len(self), "links")
        time = None if self.time is None else self.time[rows]
        columns = self.source[rows], self.target[rows], self.weight[rows], time
        return Links(self.users, *columns, learned=self.learned, max_weight=self.max_weight)

    def refuse_learned(self, remedy: str) -> None:
        """Raise an `InputError` if the links were learned from ratings.

        Call it before judging links by ratings, which they may have seen.

        Parameters
        ----------
        remedy : str
            What the error tells the user to do instead.

        Examples
        --------
        >>> table = pd.DataFrame({"source": [1], "target": [2]})
        >>> table.attrs["learned_from_ratings"] = True
        >>> Links.of(table).refuse_learned("Learn it inside each fold")
        Traceback (most recent call last):
        bayestrust.core.errors.InputError: the graph was learned from ratings, ...
        """
        if self.learned:
            raise InputError(
                "the graph was learned from ratings, and would be judged on what it has seen. "
                f"{remedy}; or if it came from other ratings, drop any column {LEARNED!r} from its "
                "file or table, and call table.attrs.clear()"
            )

    @cached_property
    def outgoing(self) -> Rows:
        """The weights as sparse rows: one row per source, with targets as columns."""
        return group_rows(self.source, self.target, self.weight, (len(self.users), len(self.users)))

    @cached_property
    def incoming(self) -> Rows:
        """The weights as sparse rows: one row per target, with sources as columns."""
        return group_rows(self.target, self.source, self.weight, (len(self.users), len(self.users)))

    def to_frame(self) -> pd.DataFrame:
        """Give the links as a table, under the users' own ids.

        Returns
        -------
        DataFrame
            `source`, `target`, `weight` and, if the links have it, `time`.

        Examples
        --------
        >>> Links.of(pd.DataFrame({"source": ["ann", "bob"], "target": "bob"})).to_frame()
          source target  weight
        0    ann    bob     1.0
        """
        labels = self.users.labels
        columns = {"source": labels[self.source], "target": labels[self.target]}
        time = {} if self.time is None else {"time": self.time}
        return mark_learned(pd.DataFrame({**columns, "weight": self.weight, **time}), self.learned)

    def to_networkx(self) -> nx.DiGraph:
        """Give the links as a graph, under the users' own ids.

        Returns
        -------
        networkx.DiGraph
            Every user is a node. Edges have `weight` and, if the links have it, `time`.

        Examples
        --------
        >>> table = pd.DataFrame({"source": "ann", "target": ["bob", "cy"], "weight": [1, -0.5]})
        >>> list(Links.of(table).to_networkx().edges(data="weight"))
        [('ann', 'bob', 1.0), ('ann', 'cy', -0.5)]
        """
        import networkx as nx

        graph = nx.from_pandas_edgelist(self.to_frame(), edge_attr=True, create_using=nx.DiGraph)
        graph.add_nodes_from(self.users.labels)
        return mark_learned(graph, self.learned)


def mark_learned[T](graph: T, learned: bool = True) -> T:
    """Record in a table or a networkx graph that it was learned from ratings, if it was.

    Pandas hands the mark on to selections, copies and renamings of the table.
    """
    if learned:
        _metadata(graph)[LEARNED] = True
    return graph


def with_learned_column(table: pd.DataFrame) -> pd.DataFrame:
    """Mark a table with a column too, which outlasts files, merges and other libraries."""
    return mark_learned(table.assign(**{LEARNED: True}))


def is_learned(graph: Any) -> bool:
    """Whether the graph is marked, or any row of it."""
    if isinstance(graph, pd.DataFrame) and LEARNED in graph.columns:
        cells = words(graph[LEARNED].drop_duplicates())
        if not cells.isin([*NO, *GAPS, "0", "0.0"]).all():
            return True
    return bool(_metadata(graph).get(LEARNED))


def _metadata(graph: Any) -> dict[Any, Any]:
    if isinstance(graph, pd.DataFrame):
        return graph.attrs
    return graph.graph if hasattr(graph, "is_directed") else {}


def joined_links(old: Links, new: Links) -> Links:
    """Both sets of links, with the latest of each pair. `new.users` extends `old.users`."""
    if not (len(new) or new.repeated or new.self_links):
        links = replace(old, users=new.users, learned=old.learned or new.learned)
        for name in ("outgoing", "incoming"):
            vars(links)[name] = with_more_rows(getattr(old, name), len(new.users))
        return links
    source, target = np.r_[old.source, new.source], np.r_[old.target, new.target]
    time = joined_times(old.time, new.time, len(new)) if len(old) else new.time
    links = Links(new.users, source, target, np.r_[old.weight, new.weight], time)
    if len(new):
        links = links.select(latest_rows(source, target, joined_order(time, new.time, len(old))))
    return replace(
        links,
        repeated=old.repeated + new.repeated + len(source) - len(links),
        self_links=old.self_links + new.self_links,
        learned=old.learned or new.learned,
        max_weight=(old if len(old) else new).max_weight,
    )


def check_same_scale(old: Links, trust: Any) -> None:
    """Refuse new weights that may or may not have been divided as the old ones were."""
    if old.max_weight == 1 or trust is None or isinstance(trust, Links):
        return
    if not isinstance(trust, pd.DataFrame) and hasattr(trust, "links"):
        return
    if "weight" not in (table := link_table(trust)).columns:
        return
    given, new = old.weight * old.max_weight, pd.to_numeric(table["weight"], errors="coerce")
    # A fraction among weights that were given as whole numbers has been divided already.
    is_divided = (new % 1 > 0).any() and np.allclose(given, given.round())
    if new.abs().max() > 0 and not is_divided:
        divisor = f"{old.max_weight:.10g}"
        raise InputError(
            f"the earlier links' weights were divided by {divisor}; give max_weight={divisor} "
            f"(--max-weight {divisor}) if the new ones are on that scale, or 1 if they are not"
        )


def linked_users(links: Links) -> np.ndarray:
    """Whether each user has a link, in either direction."""
    return np.bincount(np.r_[links.source, links.target], minlength=len(links.users)) > 0


def check_links_match_raters(links: Links, user: np.ndarray) -> None:
    """Catch ids that are written differently in the links than in the ratings of `user`."""
    if not len(links):
        raise InputError("trust holds no links; leave it out to work without a graph")
    has_rated = np.bincount(user, minlength=len(links.users)) > 0
    linked = np.flatnonzero(linked_users(links))
    if has_rated[linked].mean() < _FEW_MATCHES:
        labels = links.users.labels
        unmatched, rater = labels[[linked[~has_rated[linked]][0], user[0]]].tolist()
        message = (
            f"{has_rated[linked].sum():,} of the {len(linked):,} ids in trust match a user who "
            f"rated: trust has ids such as {unmatched!r}, and ratings such as {rater!r}"
        )
        if not has_rated[linked].any():
            raise InputError(message)
        warnings.warn(message, DataWarning, stacklevel=3)
