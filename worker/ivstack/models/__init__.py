"""The models, one file each, by their names in a spec."""

from ivstack.models import pliv
from ivstack.models.base import Model

MODELS: dict[str, Model] = {"pliv": pliv}
