"""Make the search's two networks from the `train` split, in models/. Run tools.triage.fit afterwards.

    python -m tools.triage.recipe DATA [STAGE...]

It needs the `train` extra, librosa and Resemblyzer. Each stage builds on the files of those before it.
"""

import numpy as np
import onnx
import torch

from rtmeta.bundled import MODELS_FOLDER
from rtmeta.speakers.background import BACKGROUND_FILE
from tools.recipes.corpus import Corpus, recipe_parser
from tools.triage import quality_recipe, speaker_examples, speaker_export, speaker_network

SEED = 0
_WEIGHTS = "speaker.pt"


def make_quality(corpus: Corpus) -> None:
    network = quality_recipe.fit(quality_recipe.make_examples(corpus, "train", 60_000, SEED))
    onnx.save(network.to_onnx(), MODELS_FOLDER / "quality.onnx")


def make_examples(corpus: Corpus) -> None:
    speaker_examples.make_examples(corpus, SEED)


def make_speaker(corpus: Corpus) -> None:
    recipe = speaker_network.Recipe()
    batches = speaker_network.Batches(*speaker_examples.load_examples(corpus), recipe, SEED)
    torch.save(speaker_network.fit(batches, recipe).state_dict(), corpus.cache / _WEIGHTS)


def make_export(corpus: Corpus) -> None:
    network, random = speaker_network.SpeakerNetwork(speaker_network.Recipe()), np.random.default_rng(SEED)
    network.load_state_dict(torch.load(corpus.cache / _WEIGHTS))
    voices = list(speaker_export.strangers(corpus, random))
    speaker_export.export(network.eval(), voices, MODELS_FOLDER / "speaker.onnx")
    speaker_export.write_background(corpus, voices, random, MODELS_FOLDER / BACKGROUND_FILE)


STAGES = {"quality": make_quality, "examples": make_examples, "speaker": make_speaker, "export": make_export}


def main() -> None:
    parser = recipe_parser(__doc__)
    parser.add_argument("stages", nargs="*", default=list(STAGES), help=", ".join(STAGES))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for stage in [STAGES[name] for name in arguments.stages]:
        torch.manual_seed(SEED)
        stage(Corpus(arguments.data, arguments.cache))


if __name__ == "__main__":
    main()
