"""What a fit learnt, as it is kept for later predictions."""

from pathlib import Path

import pyarrow as pa

from jointpls.assemble.experiment import Problem
from jointpls.assemble.mapping.alleles import SIDES, alleles_for, alleles_of
from jointpls.data.dataset import Input
from jointpls.io.models import Arrays, ModelDescription, pack_ids, save_model, unpack_ids
from jointpls.request.spec import JobSpec
from jointpls.runner import nested, under
from jointpls_engine.methods.fitting import Settings
from jointpls_engine.methods.model import Model
from jointpls_engine.methods.prediction import StudyPredictor, build_predictors


def store_model(
    spec: JobSpec, problem: Problem, settings: Settings, model: Model, source: Input, folder: Path
) -> None:
    """Write the model into `folder`. `source` is the dataset of x."""
    x, design = problem.x, problem.design
    description = ModelDescription(
        study_column=design.study_column,
        studies=design.studies.names if design.studies else [],
        covariates=design.covariate_levels,
        outcomes=design.response.levels if design.response else {},
        steps=spec.x_prepare,
        mends_wild_cells=spec.chosen_repair == "all",
    )
    ids = x.features.ids if x.learnt is None else x.given_ids
    arrays = {
        "x_ids": pack_ids(ids),
        "y_ids": pack_ids(problem.y.features.ids),
        **(
            {}
            if x.learnt is None
            else {"columns": x.features.columns, **nested("learnt", x.learnt)}
        ),
    }
    if (alleles := alleles_of(source)) is not None:
        own = alleles_for(ids, alleles)
        arrays |= nested("alleles", {side: pack_ids(own[side].chunk(0)) for side in SIDES})
    for study, predictor in enumerate(build_predictors(problem.data, settings, model)):
        arrays |= nested(f"study{study}", predictor._asdict())
    save_model(folder, description, arrays)


def stored_predictors(description: ModelDescription, arrays: Arrays) -> list[StudyPredictor]:
    studies = range(len(description.studies) or 1)
    return [StudyPredictor(**under(f"study{study}", arrays)) for study in studies]


def stored_alleles(arrays: Arrays) -> pa.Table | None:
    """As `load_alleles` has them. None if the model's data had none, or 0.1.0 fitted it."""
    sides = {side: unpack_ids(packed) for side, packed in under("alleles", arrays).items()}
    return pa.table({"id": unpack_ids(arrays["x_ids"]), **sides}) if sides else None
