"""The two bundled networks that look at a window: one judges its quality, the other describes its voice."""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from typing import Any

from rtmeta.bundled import BUNDLED_MODELS, DEFAULT_MODEL, MODELS_FOLDER
from rtmeta.core.compiled import Floats
from rtmeta.core.errors import ModelError
from rtmeta.core.model import open_session
from rtmeta.speakers.features import WindowFeatures

METADATA_KEY = "rtmeta.triage"
FORMAT_VERSION = 1
DEFAULT_MODEL_FILE = BUNDLED_MODELS[DEFAULT_MODEL]
# In heavy noise the network hedges, so the worse the quality, the more speech it must find to be believed.
_LEAST_SHARE, _LEAST_SHARE_AT_WORST, _RELIEF_PER_QUALITY = 0.1, 0.6, 2.0


def read_bundled(name: str) -> bytes:
    try:
        return (MODELS_FOLDER / name).read_bytes()
    except OSError as error:
        raise ModelError(f"the bundled model {name}: {error.strerror}; install rtmeta again") from error


@cache
def fingerprint(*names: str) -> str:
    """Of bundled files. What one model made must never be compared with what another made."""
    return hashlib.sha256(b"".join(map(read_bundled, names))).hexdigest()[:16]


@cache
def _runner(kind: str) -> Callable[[None, dict[str, Floats]], Any]:
    session = open_session(read_bundled(f"{kind}.onnx"))
    metadata = json.loads(session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "{}"))
    if metadata != {"kind": kind, "version": FORMAT_VERSION}:
        raise ModelError(f"{kind}.onnx is not this version's {kind} model; install rtmeta again")
    return session.run  # type: ignore[no-any-return]


def judge(features: WindowFeatures, patches: Floats) -> Floats:
    """Each from 0 to 1: quality, the share of the window that is speech, and each cause of damage."""
    inputs = {"patches": patches, "floor": features.floor[None], "statistics": features.statistics[None]}
    verdict: Floats = _runner("quality")(None, inputs)[0][0]
    return verdict


def has_speech(verdict: Floats) -> bool:
    quality, share = verdict[:2].tolist()
    return bool(share >= max(_LEAST_SHARE, _LEAST_SHARE_AT_WORST - _RELIEF_PER_QUALITY * quality))


def embed(features: WindowFeatures, patches: Floats) -> Floats:
    """A vector of unit length. The cosine of two says how alike the voices are."""
    embedding: Floats = _runner("speaker")(None, {"patches": patches, "floor": features.floor[None]})[0][0]
    return embedding
