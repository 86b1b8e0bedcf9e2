import pytest

from tests.library.analyses.lab import FIT_ONLY, O2PLS, X, Y, run


@pytest.fixture
def fit(service):
    """Fit with fixed settings: X and Y by SO2PLS, unless the request says otherwise."""

    def fit(**request):
        if "outcome" in request:
            defaults = {"x": X, "components": 1, "keep_x": 10}
        else:
            defaults = {"x": X, "y": Y, **O2PLS, "keep_x": 10, "keep_y": "all"}
        return run(service, **FIT_ONLY | defaults | request)

    return fit
