"""The manual's examples, and the truth about their data."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
TRUE_GENES = set((ROOT / "examples" / "true_genes.txt").read_text().split())


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
