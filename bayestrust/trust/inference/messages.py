"""The mean-field messages that a source's links send to the source's ratings.

As in an Ising model, a link with the correlation rho has the coupling J = atanh(rho). On an item
that its target rated, it adds J m_target to the field on the source's rating: half the log odds
that the rating's latent score lies above its mean.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.trust.inference.common_items import CommonItems

_MAX_CAVITY_LIKING = 0.99


class MeanFieldMessages(NamedTuple):
    """The moments of each link's coupling, and of the field that all links put on each rating."""

    mean_liking: np.ndarray  # (ratings,) averaged over draws of the baseline
    coupling_mean: np.ndarray  # (links,)
    coupling_mean_square: np.ndarray  # (links,)
    field_mean: np.ndarray  # (ratings,)
    field_variance: np.ndarray  # (ratings,)
    max_cavity_liking: float = _MAX_CAVITY_LIKING  # other links never make a liking certain

    @classmethod
    def summed(
        cls,
        mean_liking: np.ndarray,
        coupling_mean: np.ndarray,
        coupling_mean_square: np.ndarray,
        blocks: list[CommonItems],
    ) -> MeanFieldMessages:
        """Add up the fields from the common items of all links."""
        field_mean, field_variance = np.zeros_like(mean_liking), np.zeros_like(mean_liking)
        messages = cls(mean_liking, coupling_mean, coupling_mean_square, field_mean, field_variance)
        for common in blocks:
            mean, variance = messages._sent(common)
            np.add.at(field_mean, common.source_row, mean.astype(field_mean.dtype))
            np.add.at(field_variance, common.source_row, variance.astype(field_variance.dtype))
        return messages

    def cavity(self, common: CommonItems) -> tuple[np.ndarray, np.ndarray]:
        """What the source's other links say of each common item, without the link's own message.

        The first array is the source's expected liking. The second is the attenuation: the share
        of the link's effect that survives the uncertainty about the other links.
        """
        own_mean, own_variance = self._sent(common)
        mean = self.field_mean[common.source_row] - own_mean
        variance = (self.field_variance[common.source_row] - own_variance).clip(0)
        # The mean of tanh over a normal distribution is close to a flatter tanh of its mean.
        attenuation = (1 + np.pi / 2 * variance) ** -0.5
        limit = self.max_cavity_liking
        return np.tanh(attenuation * mean).clip(-limit, limit), attenuation

    def _sent(self, common: CommonItems) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of what each link adds to the field, on each common item."""
        link = common.link.repeat(common.sizes)
        mean = self.coupling_mean[link] * self.mean_liking[common.target_row]
        return mean, self.coupling_mean_square[link] - mean**2
