"""What a fit learnt, as it is kept for later predictions."""

import numpy as np

from jointpls.assemble.experiment import Experiment
from jointpls.assemble.mapping.alleles import alleles_for
from jointpls.io.models import BlockModel, FittedModel, ModelDescription
from jointpls.request.analyses import FitRequest
from jointpls_engine.linalg.algebra import Array, reciprocal
from jointpls_engine.methods.fitting import Fitted
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.prediction import build_predictors, outcome_effects
from jointpls_engine.selection.stacking import absence_shifts, learn_blend


def fitted_model(
    request: FitRequest, experiment: Experiment, params: Hyperparameters, fitted: Fitted
) -> tuple[FittedModel, list[Array]]:
    """The model, and what it divides each of its blocks' features by in each study (S, p)."""
    data, design = experiment.data, experiment.design
    description = ModelDescription(
        study_column=design.study_column,
        studies=design.studies.names if design.studies else [],
        covariates=design.covariate_classes,
        outcomes=design.response.columns if design.response else {},
        mends_wild_cells=request.repair == "all",
    )
    blocks, scales, blend, shifts = {}, [], None, [np.empty(0)] * len(data.blocks)
    if data.is_multiblock and design.response:
        are_classes = bool(design.response.class_names)
        blend = learn_blend(data, design.sampling, params, request.seed, are_classes=are_classes)
        shifts = [outcome_effects(data, fitted, own) for own in absence_shifts(fitted.views, blend)]
    for index, block in enumerate(
        experiment.measured if data.is_multiblock else [experiment.predictor]
    ):
        asked, scores = request.blocks[block.name], fitted.model.blocks[index].scores
        ids = block.features.ids if block.given_ids is None else block.given_ids
        if (alleles := asked.data.alleles) is not None:
            alleles = alleles_for(ids, alleles).set_column(0, "id", ids)
        blocks[block.name] = BlockModel(
            feature_ids=ids,
            steps=asked.steps,
            learnt=block.steps.learnt if block.steps else {},
            columns=block.features.columns if block.steps else np.arange(len(ids)),
            alleles=alleles,
            predictors=build_predictors(data, params, fitted, index),
            spreads=np.sqrt(np.vecdot(scores, scores) / data.presence[index].sum()),
            shifts=shifts[index],
        )
        studies = (study for view in fitted.views[index] for study in view.studies)
        scales.append(np.array([reciprocal(study.factors[0]) for study in studies]))
    response_ids = experiment.predicted.features.ids
    is_predicted = design.response or not data.is_multiblock
    return FittedModel(
        description, blocks, response_ids[: None if is_predicted else 0], blend
    ), scales
