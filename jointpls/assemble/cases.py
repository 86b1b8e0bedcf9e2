"""Which of two classes holds the cases."""

import re

CASE = re.compile(
    r"cases?|affected|yes|y|true|t|pos(itive)?|\+|present|diseased?|patients?|tumou?r|cancer",
    re.I,
)
CONTROL = re.compile(
    r"controls?|ctr?l|unaffected|no|n|false|neg(ative)?|-|absent|healthy|normal|none|other"
    r"|wild[-_ ]?type|wt|(no[nt]?|healthy)[-_ ].*",
    re.I,
)


def evident_case(classes: list[str]) -> int | None:
    """The larger number, or what the words say."""
    try:
        return int(float(classes[1]) > float(classes[0]))
    except ValueError:
        first, second = (
            bool(CASE.fullmatch(name))
            - bool(CONTROL.fullmatch(name))
            - (name.casefold() in (f"{prefix}{other.casefold()}" for prefix in ("non", "un")))
            for name, other in (classes, classes[::-1])
        )
    return None if first == second else int(second > first)
