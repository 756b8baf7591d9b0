"""Find the models that ship with rtmeta, and read model files."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from rtmeta.core.errors import ModelError

if TYPE_CHECKING:
    from rtmeta.core.model import Model

DEFAULT_MODEL = "gender"
BUNDLED_MODELS = {"gender": "gender.onnx", "lin2003": "lin2003.onnx", "age": "gender.onnx"}
"""A bundled model's name is that of a head in its file."""
MAX_MODEL_BYTES = 256 << 20

_PACKAGE = Path(__file__).parent
# A wheel carries the folder inside the package; a checkout keeps it at the top.
MODELS_FOLDER = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"


def model_path(model: str | os.PathLike[str]) -> Path:
    """The file behind a bundled model's name, or else the path as given."""
    return MODELS_FOLDER / BUNDLED_MODELS[model] if isinstance(model, str) and model in BUNDLED_MODELS else Path(model)


def load_model(model: str | os.PathLike[str]) -> Model:
    from rtmeta.core.model import Model  # Here, so that `--help` can name the default model without loading numba.

    try:
        with model_path(model).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size > MAX_MODEL_BYTES:
                raise ModelError(f"larger than the limit of {MAX_MODEL_BYTES >> 20} MiB")
            return Model(file.read(size))
    except OSError as error:
        raise ModelError(f"model {model}: {error.strerror}; bundled models: {', '.join(BUNDLED_MODELS)}") from error
    except ModelError as error:
        raise ModelError(f"model {model}: {error}") from error
