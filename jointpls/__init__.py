"""Sparse and group PLS and O2PLS for omics data, with gene lists at a stated error rate.

`analyse` runs a whole analysis here and `Client` on a service. Both give a `Result`, which `load`
reads back. `PLS`, `O2PLS` and `PLSClassifier` are the bare fits, for scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jointpls.client import Client, ServiceError
    from jointpls.estimators import O2PLS, PLS, PLSClassifier
    from jointpls.local import analyse
    from jointpls.notices import InputError
    from jointpls.result import Result, load

__version__ = "0.1.0"
__all__ = [
    "O2PLS",
    "PLS",
    "Client",
    "InputError",
    "PLSClassifier",
    "Result",
    "ServiceError",
    "analyse",
    "load",
]

# Each is imported when it is first used, so that importing the package takes no time.
_MODULES = {
    "analyse": "local",
    "InputError": "notices",
    **dict.fromkeys(["Client", "ServiceError"], "client"),
    **dict.fromkeys(["O2PLS", "PLS", "PLSClassifier"], "estimators"),
    **dict.fromkeys(["Result", "load"], "result"),
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for one of these.

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
