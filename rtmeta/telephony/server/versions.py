"""Which software and which models a server runs."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Self

from rtmeta.bundled import model_path

_DIGEST_CHARACTERS = 12


@dataclass(frozen=True)
class Versions:
    version: str
    model_versions: dict[str, str]
    """By name, the start of the file's SHA-256: retrained weights keep their name."""

    @classmethod
    def of(cls, models: Mapping[str, str]) -> Self:
        digests = {name: hashlib.sha256(model_path(model).read_bytes()).hexdigest() for name, model in models.items()}
        return cls(version("rtmeta"), {name: digest[:_DIGEST_CHARACTERS] for name, digest in digests.items()})
