from .errors import ThermokinError as ThermokinError
from .io.files import read_model as read_model
from .io.reactions import parse_reactions as parse_reactions
from .model.experiments import Period as Period
from .model.network import Network as Network
from .model.stoichiometry import conservation_laws as conservation_laws
from .model.stoichiometry import cycles as cycles
from .model.stoichiometry import stoichiometry as stoichiometry
