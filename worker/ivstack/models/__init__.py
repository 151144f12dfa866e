"""The models, one file each, by their names in a spec."""

from ivstack.models import ate, att, flexible_iv, late, pliv, plr
from ivstack.models.base import Model

MODELS: dict[str, Model] = {
    "pliv": pliv,
    "plr": plr,
    "flexible_iv": flexible_iv,
    "late": late,
    "ate": ate,
    "att": att,
}
