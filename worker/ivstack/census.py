"""The bundled data set and its study."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

PATH = Path(__file__).parent / "data" / "census80.csv.gz"
ID = "census80"
SPEC: dict[str, Any] = {
    "dataset_id": ID,
    "outcome": "workedm",
    "treatments": ["morekids"],
    "instruments": ["samesex"],
    "controls": ["boy1st", "boy2nd", "agem1", "blackm", "hispm", "othracem"],
    "forbidden_interactions": [["boy1st", "boy2nd"]],
    "learners": "published",
    "folds": 2,
}
STUDY: dict[str, Any] = {
    **SPEC,
    "checks": {"unconstrained": True, "placebo": {"columns": ["agem1"]}},
}


def census80() -> "pd.DataFrame":
    """The 254,654 married mothers of Angrist and Evans (1998), from the 1980 US census."""
    import pandas as pd  # Here, so that `import ivstack` is quick.

    return pd.read_csv(PATH)
