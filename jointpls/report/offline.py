"""report.html: the page's section, with everything that it would fetch, in one file."""

import base64
import hashlib
from collections.abc import Iterator
from functools import cache
from itertools import combinations, product
from typing import Any

from pydantic_core import to_json

from jointpls.report import figures, page, tables
from jointpls.report.assets import STATIC, plotly_script
from jointpls.report.figures.definition import Figure
from jointpls.report.finished import Finished
from jointpls.report.listings import listings
from jointpls.report.lists import gene_lists
from jointpls.report.queries import TableQuery
from jointpls.report.wording import FEW_BLOCKS, listed
from jointpls.request.spec import MAX_BLOCKS

TABLE_ROWS = 200
MOST_CHOICES = 12
# Of one figure: no more views are added past either, but each option gets a second choice,
# and each of a few blocks its own view.
MOST_VIEWS, MOST_ROWS = 24, 12_000
ROW_CELLS = 10  # A wider row counts as several.
MOST_GENES = 300_000  # in all the lists to copy


def report(job: Finished) -> bytes:
    content = {
        "figures": {name: list(_views(job, each)) for name, each in figures.available(job).items()},
        "tables": {
            each.path: tables.page(
                job, each.path, TableQuery(where=list(each.where), sort=each.sort, limit=TABLE_ROWS)
            )
            for each in listings(job)
        },
        "lists": dict(_lists(job)),
    }
    styles, scripts, hashes = _assets()
    html = page.render(
        "report.html",
        job=job,
        subjects=_subjects(job),
        section=page.section(job, offline=True),
        styles=styles,
        hashes=hashes,
    )
    # With no "<" in it, nothing in the data can end its element.
    data = to_json(content, inf_nan_mode="null").replace(b"<", b"\\u003c")
    embedded = b'<script type="application/json" id="report-data">%b</script>\n' % data
    return b"".join([html.encode(), embedded, scripts, b"</body>\n</html>\n"])


def _subjects(job: Finished) -> str:
    titles = [job.block_title(block) for block in job.measured]
    if job.outcomes:
        titles.append(job.outcome_title)
    return listed(titles, len(titles))


def _views(job: Finished, figure: Figure) -> Iterator[dict[str, Any]]:
    seen, rows = set[tuple[str, ...]](), 0
    for asked, essential in _requests(job, figure):
        if not essential and (len(seen) >= MOST_VIEWS or rows >= MOST_ROWS):
            return
        chosen = figures.choose(job, figure, asked)
        if (key := tuple(chosen.values())) not in seen:
            seen.add(key)
            view = figures.view(job, figure, chosen)
            rows += view["table"]["total"] * max(len(view["table"]["columns"]) // ROW_CELLS, 1)
            yield view


def _requests(job: Finished, figure: Figure) -> Iterator[tuple[dict[str, str], bool]]:
    """The default view; then those with one option changed, in turns; then two, and so on."""
    yield {}, True
    default = figures.choose(job, figure, {})
    others = {
        option.name: [each for each in option.choices if each != default[option.name]][
            : MAX_BLOCKS if option.name == "block" else MOST_CHOICES
        ]
        for option in figure.options(job)
    }
    for turn in range(max(MOST_CHOICES, MAX_BLOCKS)):
        for name, each in others.items():
            if each[turn:]:
                yield {name: each[turn]}, turn < (FEW_BLOCKS if name == "block" else 1)
    for count in range(2, len(others) + 1):
        for names in combinations(others, count):
            for values in product(*(others[name] for name in names)):
                yield dict(zip(names, values, strict=True)), False


def _lists(job: Finished) -> Iterator[tuple[str, str]]:
    blocks = gene_lists(job)
    copies = [copy for block in blocks for each in block.lists for copy in each.copies]
    copies += [copy for block in blocks for copy in block.background]
    room = MOST_GENES
    for copy in sorted(copies, key=lambda copy: copy.size):
        if (room := room - copy.size) >= 0:
            yield copy.path, job.text(copy.path).decode()


@cache
def _assets() -> tuple[str, bytes, list[str]]:
    """The styles, the script elements, and the hashes by which only those scripts may run."""
    styles = "\n".join((STATIC / name).read_text("utf-8") for name in ("base.css", "results.css"))
    # HTML reads every line ending as a line feed, and hashes what it read.
    scripts = [(STATIC / "results.js").read_text("utf-8").encode(), plotly_script().read_bytes()]
    hashes = [base64.b64encode(hashlib.sha256(each).digest()).decode() for each in scripts]
    return (
        styles,
        b'<script type="module">%b</script>\n<script>%b</script>\n' % tuple(scripts),
        hashes,
    )
