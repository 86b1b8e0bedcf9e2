"""What a fit learnt, as it is kept for later predictions."""

import numpy as np

from jointpls.assemble.experiment import Experiment
from jointpls.assemble.mapping.alleles import alleles_for
from jointpls.io.models import FittedModel, ModelDescription
from jointpls.request.analyses import FitRequest
from jointpls_engine.linalg.algebra import Array, reciprocal
from jointpls_engine.methods.fitting import Fitted
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.prediction import build_predictors


def fitted_model(
    request: FitRequest, experiment: Experiment, params: Hyperparameters, fitted: Fitted
) -> tuple[FittedModel, Array]:
    """The model, and what it divides each feature by in each study (S, p)."""
    block, design = experiment.predictor, experiment.design
    asked = request.blocks[block.name]
    description = ModelDescription(
        study_column=design.study_column,
        studies=design.studies.names if design.studies else [],
        covariates=design.covariate_classes,
        outcomes=design.response.columns if design.response else {},
        steps=list(asked.steps),
        mends_wild_cells=request.repair == "all",
    )
    ids = block.features.ids if block.given_ids is None else block.given_ids
    alleles = asked.data.alleles
    scales = [reciprocal(study.factors[0]) for view in fitted.views[0] for study in view.studies]
    return FittedModel(
        description,
        feature_ids=ids,
        response_ids=experiment.predicted.features.ids,
        predictors=build_predictors(experiment.data, params, fitted),
        learnt=block.steps.learnt if block.steps else {},
        columns=block.features.columns if block.steps else np.arange(len(ids)),
        alleles=None if alleles is None else alleles_for(ids, alleles).set_column(0, "id", ids),
    ), np.array(scales)
