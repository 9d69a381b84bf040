from collections.abc import Mapping, Sequence

class Borrowed: ...

class Footprint:
    def __init__(
        self,
        plain_type: type,
        parameter: object,
        entry: Mapping[str, object],
        keys: Sequence[str],
        is_direct: bool,
    ) -> None: ...
    def is_current(self, entry: Mapping[str, object] | None) -> bool: ...
    def borrow(self, gradient: object) -> Borrowed | None: ...
