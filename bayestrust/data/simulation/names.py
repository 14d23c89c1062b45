"""Readable names for simulated people and films."""

import numpy as np
import pandas as pd

GENRES = ("drama", "comedy", "thriller", "animation", "documentary")

_GIVEN = (
    "Ada Amir Anya Ben Carla Chen Dara Diego Elif Emma Farid Freya Gita Hana Hugo Ida Imani Ivan "
    "Jonas Kai Kofi Lena Leo Malik Maya Nina Noor Omar Paula Priya Rosa Sam Sofia Tariq Theo Uma "
    "Vera Wei Yuki Zoe"
)
_FAMILY = (
    "Abara Berg Costa Dahl Eze Farah Gill Haddad Ito Jensen Kim Lopez Mehta Novak Okafor Park "
    "Quinn Rossi Sato Tan Ueda Varga Weber Xu Young Zaman Moreau Silva Nowak Reyes"
)
_QUALITIES = (
    "Amber Broken Burning Crimson Distant Endless Fallen Frozen Gentle Golden Hidden Hollow Iron "
    "Last Lonely Midnight Northern Painted Paper Quiet Restless Secret Silver Sleeping Wandering"
)
_THINGS = (
    "Anchor Bridge Carnival Compass Desert Engine Garden Harbour Island Kingdom Lantern Letter "
    "Meadow Mirror Orchard Passenger River Signal Station Summer Tide Tower Valley Voyage Winter"
)


def people(count: int, rng: np.random.Generator) -> pd.Index:
    """Distinct names of people, in random order."""
    return _names([f"{a} {b}" for a in _GIVEN.split() for b in _FAMILY.split()], count, rng)


def films(count: int, rng: np.random.Generator) -> pd.Index:
    """Distinct titles of films, in random order."""
    return _names([f"The {a} {b}" for a in _QUALITIES.split() for b in _THINGS.split()], count, rng)


def _names(stock: list[str], count: int, rng: np.random.Generator) -> pd.Index:
    """Distinct names. When the stock runs out it starts again, numbered from 2."""
    stock = rng.permutation(stock).tolist()
    suffixes = ["", *(f" {lap}" for lap in range(2, count // len(stock) + 2))]
    return pd.Index([name + suffix for suffix in suffixes for name in stock][:count], dtype="str")
