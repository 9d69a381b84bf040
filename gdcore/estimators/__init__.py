"""Estimators for scikit-learn, thin over `minimize`. They need the extra ``gdcore[sklearn]``."""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        'gdcore.estimators needs scikit-learn: pip install "gdcore[sklearn]"'
    ) from error

from gdcore._storage import version1 as _version1
from gdcore.estimators._classifier import GDClassifier
from gdcore.estimators._regressor import GDRegressor

__all__ = ["GDClassifier", "GDRegressor"]

_version1.provide_classes(__name__)
