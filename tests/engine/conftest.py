import pytest

from jointpls_engine.data import blocks, pairs, views
from jointpls_engine.linalg import passes
from jointpls_engine.methods import working_set
from tests.engine.cases import METHODS, SHAPES, make_case


@pytest.fixture(params=["cross", "large cross", "gram", "krylov"])
def form(request, monkeypatch):
    """Send small data down each of the paths that large data choose between."""
    if request.param != "cross":
        monkeypatch.setattr(pairs, "WIDER", 0)
        monkeypatch.setattr(passes, "LARGE_CELLS", 1)
        monkeypatch.setattr(blocks, "GATHERED_CELLS", 100)
        monkeypatch.setattr(blocks, "FILLING_COST", 4)
        monkeypatch.setattr(views, "FEW_COLUMNS", 2)
        monkeypatch.setattr(working_set, "MANY_FEATURES", 0)
    if request.param in ("gram", "krylov"):
        monkeypatch.setattr(pairs, "SMALL_CROSS", 0)
        monkeypatch.setattr(pairs, "CROSS_SHARE", 0)
    if request.param == "krylov":
        monkeypatch.setattr(pairs, "MAX_GRAM_SAMPLES", 0)


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


@pytest.fixture(params=SHAPES)
def shape(request):
    return request.param


@pytest.fixture
def case(method, shape):
    return make_case(method, shape)
