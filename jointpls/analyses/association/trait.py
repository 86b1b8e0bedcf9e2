"""The outcome of an association job: a measurement, or two classes of which one is the case."""

import numpy as np

from jointpls.assemble.cases import evident_case
from jointpls.assemble.design import Response
from jointpls.assemble.ledger import Ledger
from jointpls.notices import InputError, examples, quoted
from jointpls.summary.association import Trait
from jointpls_engine.linalg.algebra import Array

PLINK_MISSING = -9
# So few different numbers may well be the codes of classes.
FEW_VALUES = 5


def read_trait(response: Response, sheet: str, ledger: Ledger) -> tuple[Trait, Array]:
    """What is modelled, and each sample's value: the measurement, or 1 for a case and else 0."""
    ((column, classes),) = response.columns.items()
    where = f"{sheet}, column {quoted(column)}"
    if classes is None:
        _check_measurement(response.values[:, 0], where, ledger)
        return Trait(column=column, model="linear", case=None, control=None), response.values[:, 0]
    if len(classes) > 2:
        raise InputError(
            "outcome_not_binary",
            f"{where} has {len(classes)} classes: {examples(classes, shown=6)}. Association tests "
            "take two classes or a measurement. Merge classes, or empty the cells of all but two.",
        )
    case = evident_case(classes)
    if case is None:
        case = int(response.values[:, 1].sum() <= response.values[:, 0].sum())
        ledger.warn(
            "case_guessed",
            f"{where}: {quoted(classes[case])} was taken for the cases, as it is no commoner than "
            f"{quoted(classes[1 - case])}. The choice sets the sign of each effect and leaves the "
            "p-values alone. To choose, code cases as 1 and controls as 0.",
        )
    trait = Trait(column=column, model="logistic", case=classes[case], control=classes[1 - case])
    return trait, response.values[:, case]


def _check_measurement(values: Array, where: str, ledger: Ledger) -> None:
    distinct = np.unique(values).tolist()
    if len(distinct) > FEW_VALUES:
        return
    found = f"{where} holds only {', '.join(f'{value:g}' for value in distinct)}"
    if PLINK_MISSING in distinct and set(distinct) <= {PLINK_MISSING, 0, 1, 2}:
        raise InputError(
            "outcome_not_binary",
            f"{found}. If {PLINK_MISSING} stands for a missing value, empty those cells.",
        )
    ledger.warn(
        "outcome_taken_as_measured",
        f"{found}, and was taken for a measurement. If these are classes, or one of them stands "
        "for a missing value, empty the cells of all but two.",
    )
