"""Enrolled speakers, and their file: NumPy arrays with a version and no pickle. They are biometric data."""

import hashlib
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from rtmeta.core.errors import ModelError
from rtmeta.output import atomic_write
from rtmeta.overwriting import Kind, Place
from rtmeta.speakers.background import background, voice_models
from rtmeta.speakers.networks import DEFAULT_MODEL_FILE, fingerprint
from rtmeta.speakers.recognizers import DEFAULT_RECOGNIZER, GMM_UBM, SHARED_ARRAY, Arrays
from rtmeta.speakers.voiceprints import speaker_head

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1 << 30


def _on_bundled_background(models: dict[str, dict[str, np.ndarray]]) -> Mapping[str, Arrays]:
    """Release 0.1.0 fitted gmm-ubm's background to five or more speakers. The default's had the bundled one."""
    if GMM_UBM.name not in models:
        return models
    shifts = models[DEFAULT_RECOGNIZER]["shifts"]
    return {**models, GMM_UBM.name: {SHARED_ARRAY: background(GMM_UBM.name), "shifts": shifts}}


@dataclass(frozen=True)
class Speakers:
    names: tuple[str, ...]
    models: Mapping[str, Arrays]
    """By recogniser."""

    def models_of(self, recognizer: str) -> Arrays:
        if recognizer not in self.models:
            raise ModelError(f"the speakers have no models for {recognizer}: enroll them again with that --recognizer")
        return self.models[recognizer]

    def digest(self, recognizer: str) -> str:
        digest = hashlib.sha256()
        for key, array in sorted(self.models_of(recognizer).items()):
            digest.update(f"{key}{array.shape}".encode() + array.tobytes())
        return digest.hexdigest()[:16]

    def save(self, path: Place) -> None:
        """Readable by its owner only."""
        arrays = {"version": np.array(FORMAT_VERSION), "made_with": np.array(voice_models())}
        arrays |= {"heads_made_with": np.array(fingerprint(DEFAULT_MODEL_FILE)), "names": np.array(self.names)}
        arrays |= {f"{name}/{key}": array for name, models in self.models.items() for key, array in models.items()}
        with atomic_write(path, Kind.SPEAKERS, private=True) as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]

    @classmethod
    def of(cls, speakers: Speakers | Place) -> Speakers:
        return speakers if isinstance(speakers, Speakers) else cls.load(speakers)

    @classmethod
    def load(cls, path: Place) -> Self:
        try:
            return cls._read(path)
        except ModelError as error:
            raise ModelError(f"{path}: {error}") from error
        except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
            raise ModelError(f"{path}: {error.strerror}; rtmeta enroll makes the speakers' file") from error
        except Exception as error:  # A damaged zip or array header raises a dozen kinds.
            raise ModelError(f"{path}: not a file from rtmeta enroll, or a damaged one") from error

    @classmethod
    def _read(cls, path: Place) -> Self:
        with zipfile.ZipFile(path) as bundle:
            if sum(member.file_size for member in bundle.infolist()) > MAX_FILE_BYTES:
                raise ModelError(f"larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
        with np.load(path, allow_pickle=False) as stored:
            if (version := int(stored["version"])) != FORMAT_VERSION:
                raise ModelError(f"its format is version {version}, and this rtmeta reads version {FORMAT_VERSION}")
            if str(stored["made_with"]) != voice_models():
                raise ModelError("enrolled with another release's speaker model: run rtmeta enroll again")
            models: dict[str, dict[str, np.ndarray]] = {}
            for full_key in stored.files:
                if "/" in full_key:
                    name, _, key = full_key.rpartition("/")
                    models.setdefault(name, {})[key] = stored[full_key]
            if str(stored.get("heads_made_with")) != fingerprint(DEFAULT_MODEL_FILE):  # As in all of release 0.1.0.
                default = models[DEFAULT_RECOGNIZER]
                default["heads"] = np.zeros((len(default["centres"]), speaker_head().size), np.float32)
            return cls(tuple(map(str, stored["names"])), _on_bundled_background(models))
