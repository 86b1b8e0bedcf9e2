import pytest

from engine import pairs
from tests.engine.cases import METHODS, SHAPES, make_case


@pytest.fixture(params=["cross", "gram", "krylov"])
def form(request, monkeypatch):
    """Send small data down each of the paths that large data choose between."""
    if request.param != "cross":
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
