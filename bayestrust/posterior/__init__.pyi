from .explain import Explanation as Explanation
from .fitting import fit as fit
from .options import FitOptions as FitOptions
from .random_walk import RandomWalk as RandomWalk
from .result import Fit as Fit
