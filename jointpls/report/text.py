"""A summary in a few lines of plain text."""

from collections.abc import Iterator
from typing import Any

from jointpls.summary import joint_shares, p_in_words


def summary_lines(summary: dict[str, Any]) -> Iterator[str]:
    settings, (x, y) = summary["settings"], summary["features"].values()
    data = f"{summary['samples']['used']:,} samples, with {x['used']:,} features of x"
    data += f" and {y['used']:,} of y" if y else ""
    if "verdict" in summary and "components" not in summary:
        yield f"Association tests on {data}"
        yield summary["verdict"]
        return
    if "components" not in summary:
        yield f"{'Checked' if settings['check_only'] else 'Predicted'} {data}"
        return
    orthogonal = "{x_orthogonal} + {y_orthogonal} orthogonal components; ".format(**settings)
    yield f"{settings['method']} on {data}"
    for component in summary["components"]:
        p = "" if component["p_value"] is None else f", {p_in_words(component['p_value'])}"
        yield (
            f"  {component['component']}: correlation {component['correlation']:.3f}{p}; "
            f"selected {_selected(component, 'x')} and {_selected(component, 'y')}"
        )
        if component["x_listed"]:
            ends = (
                f"{end} genes rise with {', '.join(component[end])}"
                for end in ("up", "down")
                if component[end]
            )
            is_net = settings["lists"] == "selected" and component is not summary["components"][0]
            yield f"    {'; '.join(ends)}{', given the earlier components' * is_net}"
    variance = "joint variance {:.1%} of x, {:.1%} of y".format(*joint_shares(summary))
    yield f"  {'' if settings['mode'] else orthogonal}{variance}"
    if held_out := summary["performance"]:
        names = ("q2", "correlation", "error_rate", "baseline_error", "auc")
        figures = (f"{name} {held_out[name]:.3f}" for name in names if held_out[name] is not None)
        yield f"  held out: {', '.join(figures)}"
    yield summary["verdict"]


def _selected(component: dict[str, Any], block: str) -> str:
    groups = component[f"{block}_groups_selected"]
    within = "" if groups is None else f" in {groups:,} group{'s' * (groups != 1)}"
    return f"{component[f'{block}_selected']:,} of {block}{within}"
