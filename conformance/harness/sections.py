"""Writes sections of Lakegate's configuration."""

import json
from collections.abc import Mapping
from typing import Any


def toml_section(name: str, keys: Mapping[str, Any]) -> str:
    """For strings, numbers, booleans and lists of them, which TOML writes as JSON does."""
    return f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
