"""What a model predicts for new samples."""

import numpy as np
import pyarrow as pa

from jointpls.report.figures import style
from jointpls.report.figures.cloud import Cloud
from jointpls.report.figures.definition import Chosen, Control, Drawing, Figure
from jointpls.report.finished import Finished


def _options(job: Finished) -> list[Control]:
    names = job.table("predictions.csv").column_names[1:]
    return [Control("column", "Predicted", {name: name for name in names})]


def _predictions(job: Finished, chosen: Chosen) -> Drawing:
    table, name = job.table("predictions.csv"), chosen["column"]
    columns = dict(zip(table.column_names[1:], table.columns[1:], strict=True))
    if pa.types.is_floating(columns[name].type):
        cloud = Cloud.of(job, pa.table({"sample": table[0], "predicted": columns[name]}), "")
        title = f"Predicted {style.text(name, 36)}"
    else:
        scores = np.sort(
            [each.to_numpy() for key, each in columns.items() if key.startswith(f"{name}=")], axis=0
        )
        cloud = Cloud.of(job, pa.table({"sample": table[0], "lead": scores[-1] - scores[-2]}), name)
        title = "Lead over the next likeliest class"
    return cloud.strips(cloud.table[1].to_numpy(), title)


PREDICTIONS = Figure(
    "predictions",
    "The predictions at a glance",
    "Each point is a new sample. For a class, it sits in the row of its predicted class, and the "
    "nearer it is to zero, the closer the call. For a measurement, it sits at its predicted value.",
    _predictions,
    ["predictions.csv"],
    _options,
)
