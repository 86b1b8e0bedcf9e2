"""What a fit learnt, as it is kept for later predictions."""

from pathlib import Path

from app.specs.jobs import JobSpec
from app.store.models import Arrays, ModelDescription, pack_ids, save_model
from engine.description import Model
from engine.model import Settings
from engine.prediction import StudyPredictor, build_predictors
from worker.analyses.problem import Problem
from worker.analyses.work import nested, under


def store_model(
    spec: JobSpec, problem: Problem, settings: Settings, model: Model, folder: Path
) -> None:
    x, design = problem.x, problem.design
    description = ModelDescription(
        study_column=design.study_column,
        studies=design.studies.names if design.studies else [],
        covariates=design.covariate_levels,
        outcomes=design.response.levels if design.response else {},
        steps=spec.x_prepare,
    )
    arrays = {
        "x_ids": pack_ids(x.features.ids if x.learnt is None else x.given_ids),
        "y_ids": pack_ids(problem.y.features.ids),
        **(
            {}
            if x.learnt is None
            else {"columns": x.features.columns, **nested("learnt", x.learnt)}
        ),
    }
    for study, predictor in enumerate(build_predictors(problem.data, settings, model)):
        arrays |= nested(f"study{study}", predictor._asdict())
    save_model(folder, description, arrays)


def stored_predictors(description: ModelDescription, arrays: Arrays) -> list[StudyPredictor]:
    studies = range(len(description.studies) or 1)
    return [StudyPredictor(**under(f"study{study}", arrays)) for study in studies]
