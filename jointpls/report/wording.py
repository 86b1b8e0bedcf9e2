"""Numbers and lists inside sentences."""

from collections.abc import Iterable

FEW_BLOCKS = 4  # More are counted or folded away, not spelled out.


def listed(items: Iterable[str], most: int = 12) -> str:
    names = list(items)
    if len(names) > most:
        names[most:] = [f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def decimal(value: float) -> str:
    return f"{round(value, 2) + 0.0:.2f}".replace("-", "\N{MINUS SIGN}")


def percent(share: float) -> str:
    """Never 0% or 100% for what is not."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def component_title(component: str) -> str:
    return f"Component {component.removeprefix('comp')}"
