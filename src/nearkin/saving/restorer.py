"""Turn records back into objects. An index alone needs none of the estimators' libraries."""

from collections.abc import Callable
from typing import Any

from nearkin.saving.codec import Record
from nearkin.saving.indexes import index_from
from nearkin.search.index import Index
from nearkin.utils.errors import InputError


class FunctionNeeded(InputError):
    """The model's metric was the user's own function, which a file cannot hold."""


class Restorer:
    def __init__(self, metric: Callable[..., float] | None, device: str) -> None:
        self._metric, self._device = metric, device

    def whole(self, value: Any) -> Any:
        if isinstance(found := self.restore(value), Index):
            return found
        from nearkin.saving.records import with_estimator

        return with_estimator(found)

    def restore(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.restore(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.restore, value))
        if not isinstance(value, Record):
            return value
        fields = self.restore(value.fields)
        if value.kind == "function":
            if not callable(self._metric):
                raise FunctionNeeded(
                    f"this model's metric is the function {fields['name']}, which a file cannot"
                    f" hold. Pass it again: nearkin.load(path, metric={fields['name']})"
                )
            return self._metric
        if value.kind == "Index":
            return index_from(fields, self._device)
        from nearkin.saving.records import restored

        return restored(value.kind, fields, self._device)
