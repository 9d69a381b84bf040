"""Lets ``get_params`` and ``set_params`` reach into rules, schedules and losses."""

import dataclasses
from typing import Self

from sklearn.base import BaseEstimator


class NestedSettings(BaseEstimator):  # type: ignore[misc]
    """Those objects are frozen, so ``optimizer__lr`` replaces the rule, and never changes it."""

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """The parameters and, if `deep`, their own settings, as in ``"optimizer__lr"``."""
        parameters: dict[str, object] = super().get_params(deep=False)
        return _flattened(parameters) if deep else parameters

    def set_params(self, **params: object) -> Self:
        """Set parameters, or their own settings, as in ``optimizer__lr=0.1``."""
        changed = _changed(self.get_params(deep=False), params, type(self).__name__)
        super().set_params(**changed)
        return self


def _settings_of(value: object) -> dict[str, object]:
    if isinstance(value, type) or not dataclasses.is_dataclass(value):
        return {}
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _flattened(settings: dict[str, object]) -> dict[str, object]:
    return settings | {
        f"{name}__{inner}": setting
        for name, value in settings.items()
        for inner, setting in _flattened(_settings_of(value)).items()
    }


def _changed(
    settings: dict[str, object], changes: dict[str, object], owner: str
) -> dict[str, object]:
    """The new value of each setting that the changes touch."""
    changed: dict[str, object] = {}
    nested: dict[str, dict[str, object]] = {}
    for path, value in changes.items():
        name, _, inner = path.partition("__")
        if name not in settings:
            raise ValueError(
                f"Invalid parameter {name!r} for {owner}, which has {sorted(settings) or 'none'}"
            )
        if inner:
            nested.setdefault(name, {})[inner] = value
        else:
            changed[name] = value
    for name, its_changes in nested.items():
        value = changed.get(name, settings[name])
        fields = _changed(_settings_of(value), its_changes, f"{name}={value!r}")
        changed[name] = dataclasses.replace(value, **fields)  # type: ignore[type-var]
    return changed
