"""The form for a job: empty, filled in like an earlier job, or to predict from a model."""

from typing import Any

from fastapi import APIRouter, Request, Response

from jointpls.request.datasets import KINDS_BY_ENDING
from jointpls_app.api.dependencies import TheBackend
from jointpls_app.services import jobs
from jointpls_app.web import wording
from jointpls_app.web.form import fields, words
from jointpls_app.web.rendering import SignedIn, page

router = APIRouter()


@router.get("/new")
def form_page(
    request: Request,
    backend: TheBackend,
    account: SignedIn,
    question: str = "blocks",
    like: str | None = None,
    model: str | None = None,
) -> Response:
    earlier = jobs.to_repeat(backend, account.id, like) if like else None
    spec: dict[str, Any] = dict(earlier["spec"]) if earlier else {}
    if model:
        spec = {"kind": "predict", "model": model}
    if "seed" in spec:
        spec["seed"] = str(spec["seed"])  # JavaScript would round a long one.
    if spec:
        question = wording.question_of(spec)
    elif question not in words.QUESTIONS:
        question = "blocks"
    return page(
        request,
        "form.html",
        words=words,
        fields=fields.of_job(),
        steps=fields.of_steps(),
        sections=fields.advanced(),
        outer_level=fields.OUTER_LEVEL,
        error=earlier and earlier["error"],
        model=jobs.shown(backend, account.id, spec["model"]) if spec.get("model") else None,
        setup={
            "user": account.id,
            "question": question,
            "spec": spec,
            "maxUploadBytes": backend.settings.max_upload_bytes,
            "kindsByEnding": KINDS_BY_ENDING,
            "kindNames": wording.KINDS,
            "presets": {name: steps for name, (_, steps) in words.PRESETS.items()},
            "checkName": words.CHECK_NAME,
        },
    )
