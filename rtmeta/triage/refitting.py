"""Fit the learned triage to a user's own labelled files."""

import numpy as np

from rtmeta.core.errors import OptionError
from rtmeta.overwriting import Place
from rtmeta.speakers.enrolled import Speakers
from rtmeta.speakers.recognizers import DEFAULT_RECOGNIZER, Recognizer
from rtmeta.triage.archive import Archive, list_files
from rtmeta.triage.fusion import Fusion
from rtmeta.triage.labels import Labels, match_labels, notes_on_names, read_labels
from rtmeta.triage.logistic import fit_logistic
from rtmeta.triage.running import Run, start
from rtmeta.triage.searching import recognising
from rtmeta.triage.survey import survey_for

FEWEST_OF_EACH_OUTCOME = 5
_PULL = 2.0


def refit(
    archive: Archive,
    speakers: Speakers | Place,
    labels: Labels,
    *,
    recognizer: str | Recognizer = DEFAULT_RECOGNIZER,
    run: Run | None = None,
) -> Fusion:
    """Recognise every labelled file, and learn which ones end as right answers. Pass the result as `triage`.

    `labels` is a table with the columns path and speaker, or a mapping between them. A speaker who is not enrolled,
    or none, is a stranger. The fit starts from the bundled one, and leaves it only as far as the labels warrant.
    Its `notes` count the names that match nobody.
    """
    job, (files, _) = recognising(speakers, recognizer, None), list_files(archive)
    names, bundled = job.speakers.names, Fusion.bundled(job.name)
    table = list(read_labels(labels))
    labelled, notes = match_labels(table, [file.path for file in files], names), notes_on_names(table, names)
    truth, outcomes = list(labelled.values()), dict[int, bool]()
    with start([files[number] for number in labelled], run or Run(), job) as runner:
        _, clues = survey_for(runner, job.speakers, bundled)
        for batch in runner.stage("Recognising", job, range(len(truth))):
            outcomes |= {number: names[int(rows[0, 0])] == truth[number] for number, rows in batch if len(rows)}
    numbers = sorted(outcomes)
    right = np.array([outcomes[number] for number in numbers], bool)
    if min(right.sum(), (~right).sum()) < FEWEST_OF_EACH_OUTCOME:
        raise OptionError(
            f"refitting needs {FEWEST_OF_EACH_OUTCOME} files that end as right answers and as many that do not; these "
            f"labels give {right.sum()} and {(~right).sum()}, with {len(runner.faults)} unreadable"
            + "".join(f". {note.removesuffix('.')}" for note in notes)
        )
    return Fusion(fit_logistic(clues[numbers], right, bundled.weights, _PULL), (*notes, *runner.notes))
