"""The style sheets and scripts that pages link to and that the report holds."""

from importlib.resources import files
from pathlib import Path

STATIC = Path(__file__).with_name("static")


def plotly_script() -> Path:
    return Path(str(files("plotly"))) / "package_data" / "plotly.min.js"
