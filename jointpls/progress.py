"""A progress bar, for a terminal or a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape

# Given a stage, and how much of it is done out of a total.
ShowProgress = Callable[[str, int, int], None]


@contextmanager
def progress_bar(wanted: bool | ShowProgress = True) -> Iterator[ShowProgress]:
    """The caller's own function, or one that draws where someone can see it and nowhere else."""
    if callable(wanted):
        yield wanted
    elif wanted and _in_notebook():
        yield from _notebook_bar()
    elif wanted and sys.stderr and sys.stderr.isatty():
        yield from _terminal_bar()
    else:
        yield unseen


def unseen(stage: str, done: int, total: int) -> None:
    """Shows nothing."""


def harmless(text: str) -> str:
    """With control characters spelt out, so that no file can steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return bool(ipython and hasattr(ipython.get_ipython(), "kernel"))


def _notebook_bar() -> Iterator[ShowProgress]:
    """Plain HTML, since Rich's own bar needs the widgets extension."""
    handle = sys.modules["IPython"].display.display({"text/plain": ""}, raw=True, display_id=True)

    def show(stage: str, done: int, total: int) -> None:
        bar = f'<progress value="{done}" max="{max(total, 1)}"></progress> {escape(stage)}'
        handle.update({"text/html": bar}, raw=True)

    try:
        yield show
    finally:
        handle.update({"text/plain": ""}, raw=True)


def _terminal_bar() -> Iterator[ShowProgress]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=None)

        def show(stage: str, done: int, total: int) -> None:
            # Never quite full: Rich would stop the clock at the end of the first stage.
            share = min(done / max(total, 1), 0.999)
            bar.update(task, description=harmless(stage), completed=share, total=1, refresh=True)

        yield show
