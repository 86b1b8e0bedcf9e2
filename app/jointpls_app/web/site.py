"""Adds the pages and their assets to an application."""

from fastapi import FastAPI

from jointpls_app.web import assets, dataset_page, form_page, job_pages, sign_in, start_page

PAGES = (sign_in, start_page, form_page, job_pages, dataset_page)


def install(app: FastAPI) -> None:
    for pages in PAGES:
        app.include_router(pages.router, include_in_schema=False)
    assets.install(app)
