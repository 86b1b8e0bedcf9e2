"""The versions of a result's tables and of its summary, wherever they are stored."""

from collections.abc import Mapping
from typing import Any

from jointpls.io.contents import Content
from jointpls.io.versions import Format

Summary = dict[str, Any]


def _with_tests(summary: Summary) -> Summary:
    """Version 2 has tests of genes and components. Before them, a list was the selection."""
    settings: dict[str, Any] = {
        "keep_x_outer": None,
        "keep_y_outer": None,
        "set_sizes": [5, 500],
        "fdr": 0.05,
    }
    settings |= dict.fromkeys(["lists", "repair", "start"])
    if "components" not in summary:
        return summary | {"settings": settings | summary["settings"]}
    settings |= {"lists": "selected", "repair": "none", "start": "dense"}
    untested = dict.fromkeys(["p_value", "x_listed", "y_listed", "x_signature", "y_signature"])
    components = [untested | {"up": [], "down": []} | each for each in summary["components"]]
    return summary | {"settings": settings | summary["settings"], "components": components}


RESULTS: Format[Mapping[str, Content]] = Format()
SUMMARIES = Format([_with_tests])
