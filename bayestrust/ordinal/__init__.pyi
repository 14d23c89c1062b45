from .diagnostics import Diagnostics as Diagnostics
from .draws import RatingDraws as RatingDraws
from .likelihood import Latent as Latent
from .model import RatingModel as RatingModel
from .priors import Priors as Priors
from .sampling import Sampling as Sampling
