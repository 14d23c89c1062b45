from .ledger import Ledger as Ledger
from .market.simulate import Simulation as Simulation
from .market.simulate import replay as replay
from .market.simulate import simulate as simulate
from .ranking import Ranking as Ranking
