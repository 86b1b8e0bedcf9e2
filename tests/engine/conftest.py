import sys

import pytest

from tests.engine.cases import METHODS, SHAPES, make_case


@pytest.fixture
def set_thresholds(monkeypatch):
    """In every module of the engine that has one, since importing a constant copies it."""

    def patch(**values):
        engine = [own for name, own in sys.modules.items() if name.startswith("jointpls_engine.")]
        for name, value in values.items():
            holders = [module for module in engine if hasattr(module, name)]
            assert holders, f"The engine has no {name}."
            for module in holders:
                monkeypatch.setattr(module, name, value)

    return patch


@pytest.fixture(params=["cross", "large cross", "gram", "krylov"])
def form(request, set_thresholds):
    """Send small data down each of the paths that large data choose between."""
    if request.param != "cross":
        set_thresholds(WIDER=0, LARGE_CELLS=1, GATHERED_CELLS=100, FILLING_COST=4)
        set_thresholds(FEW_COLUMNS=2, MANY_FEATURES=0)
    if request.param in ("gram", "krylov"):
        set_thresholds(SMALL_CROSS=0, CROSS_SHARE=0)
    if request.param == "krylov":
        set_thresholds(MAX_GRAM_SAMPLES=0)
    return request.param


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


@pytest.fixture(params=SHAPES)
def shape(request):
    return request.param


@pytest.fixture
def case(method, shape):
    return make_case(method, shape)
