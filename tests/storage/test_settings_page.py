"""The manual and the Compose file keep up with the settings."""

import re
from pathlib import Path

from jointpls_app.settings import PREFIX, Settings

ROOT = Path(__file__).parents[2]
ALL = {f"{PREFIX}{name.upper()}" for name in Settings.model_fields}


def test_the_page_lists_exactly_the_settings():
    page = (ROOT / "docs/settings.md").read_text()
    assert set(re.findall(r"^\| `(JOINTPLS_\w+)`", page, re.M)) == ALL


def test_compose_passes_on_all_that_the_image_does_not_fix():
    passed = re.findall(r"^ +(JOINTPLS_\w+):", (ROOT / "docker-compose.yml").read_text(), re.M)
    assert ALL ^ set(passed) == {f"{PREFIX}{name}" for name in ("HOME", "HOST", "PORT", "URL")}
