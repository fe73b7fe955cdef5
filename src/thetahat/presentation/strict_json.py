"""Standard-conforming JSON: infinities are the strings "inf" and "-inf", and NaN is null."""

import json
import math
from collections.abc import Mapping
from typing import Any


def format_strict_json(value: Any) -> str:
    return json.dumps(_replace_nonfinite(value), indent=2, allow_nan=False)


def _replace_nonfinite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _replace_nonfinite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_nonfinite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(float(value))
    return value
