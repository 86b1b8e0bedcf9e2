"""A summary in a few lines of plain text."""

from collections.abc import Iterator
from typing import Any

from jointpls.report.wording import listed
from jointpls.request.places import BLOCKS
from jointpls.request.spec import MAX_BLOCKS, O2PLS_FAMILY
from jointpls.summary import joint_shares, p_in_words


def summary_lines(summary: dict[str, Any]) -> Iterator[str]:
    settings = summary["settings"]
    sizes = (
        f"{usage['used']:,}{' features' * (not place)} of {name}"
        for place, (name, usage) in enumerate(_used(summary).items())
    )
    data = f"{summary['samples']['used']:,} samples, with {listed(sizes, MAX_BLOCKS + 1)}"
    if "verdict" in summary and "components" not in summary:
        yield f"Association tests on {data}"
        yield summary["verdict"]
        return
    if "components" not in summary:
        yield f"{'Checked' if settings['check_only'] else 'Predicted'} {data}"
        yield from _coverage(summary["samples"])
        return
    yield f"{settings['method']} on {data}"
    yield from _coverage(summary["samples"])
    for component in summary["components"]:
        yield from _component(summary, component)
    shares = (f"{share:.1%} of {name}" for name, share in joint_shares(summary).items())
    yield f"  {_orthogonal(summary)}joint variance {', '.join(shares)}"
    if held_out := summary["performance"]:
        yield f"  held out: {_figures(held_out)}"
        for name, own in held_out.get("blocks", {}).items():
            yield f"    {name}{' alone' * bool(settings['outcome'])}: {_figures(own)}"
    yield summary["verdict"]


def _used(summary: dict[str, Any]) -> dict[str, Any]:
    return {name: usage for name, usage in summary["features"].items() if usage}


def _coverage(samples: dict[str, Any]) -> Iterator[str]:
    if len(samples.get("patterns", [])) > 1:
        counts = (f"{name} {count:,}" for name, count in samples["blocks"].items())
        yield f"  samples with each block: {', '.join(counts)}"


def _component(summary: dict[str, Any], component: dict[str, Any]) -> Iterator[str]:
    p = "" if component["p_value"] is None else f", {p_in_words(component['p_value'])}"
    sides = list(summary["features"])
    selected = (_selected(component, name) for name in sides if component[f"{name}_selected"])
    yield (
        f"  {component['component']}: correlation {component['correlation']:.3f}{p}; "
        f"selected {listed(selected, len(sides))}"
    )
    if "blocks" in component:
        yield f"    shared by {listed(component['blocks'], len(sides)) or 'no blocks'}"
    ends = [
        f"{end} genes rise with {', '.join(component[end])}"
        for end in ("up", "down")
        if component[end]
    ]
    if ends and any(component[f"{name}_listed"] for name in sides[:-1]):
        is_later = component is not summary["components"][0]
        is_net = summary["settings"]["lists"] == "selected" and is_later
        yield f"    {'; '.join(ends)}{', given the earlier components' * is_net}"


def _selected(component: dict[str, Any], block: str) -> str:
    groups = component[f"{block}_groups_selected"]
    within = "" if groups is None else f" in {groups:,} group{'s' * (groups != 1)}"
    return f"{component[f'{block}_selected']:,} of {block}{within}"


def _orthogonal(summary: dict[str, Any]) -> str:
    settings = summary["settings"]
    if settings["method"] not in O2PLS_FAMILY:
        return ""
    counts = [own["orthogonal"] for own in settings.get("blocks", {}).values()]
    counts = counts or [settings[f"{name}_orthogonal"] for name in BLOCKS]
    return f"{' + '.join(map(str, counts))} orthogonal components; "


def _figures(held_out: dict[str, Any]) -> str:
    names = ("q2", "correlation", "error_rate", "baseline_error", "auc")
    return ", ".join(f"{name} {held_out[name]:.3f}" for name in names if held_out[name] is not None)
