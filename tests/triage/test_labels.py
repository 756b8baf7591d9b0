import pytest

import rtmeta
from rtmeta.triage import labels

PATHS = [
    "a.wav",
    "calls/1/a.wav",
    "calls/2/a.wav",
    "zip://x/b.wav::one.zip",
    "zip://x/b.wav::two.zip",
    "cafe\u0301.wav",
]


def match_labels(speakers, paths, names):
    return labels.match_labels(labels.read_labels(speakers), paths, names)


@pytest.mark.parametrize(
    ("path", "number"),
    [
        ("./a.wav", 0),
        ("1/a.wav", 1),
        ("C:\\data\\calls\\2\\a.wav", 2),
        ("zip://x/b.wav::two.zip", 4),
        ("caf\u00e9.wav", 5),
    ],
)
def test_the_longest_agreement_finds_the_file(path, number):
    assert match_labels({path: "Ann"}, PATHS, ["Ann"]) == {number: "Ann"}


@pytest.mark.parametrize(("path", "cause"), [("x/b.wav", "2 files"), ("c.wav", "no files"), ("", "no files")])
def test_a_path_in_doubt_is_refused(path, cause):
    with pytest.raises(rtmeta.Error, match=cause):
        match_labels({path: "Ann"}, PATHS, ["Ann"])


@pytest.mark.parametrize(
    ("spelled", "name"), [("ANN", "Ann"), ("7", "007"), ("0", "000"), ("70", ""), ("'@bob", "@bob"), ("", "")]
)
def test_names_survive_a_spreadsheet(spelled, name):
    assert match_labels({"a.wav": spelled}, PATHS, ["Ann", "007", "000", "@bob"]) == {0: name}


def test_thousands_of_folders_may_use_one_file_name():
    paths = [f"calls/{number}/audio.wav" for number in range(20_000)]  # Comparing each pair would take minutes.
    assert list(match_labels({path.removeprefix("calls/"): "" for path in paths}, paths, [])) == list(range(20_000))


@pytest.mark.parametrize(
    ("spelled", "name"), [("Jose", "José"), (" JOSE\u0301 ", "José"), ("rene", "Rene"), ("RENÉ", "René"), ("कम", "")]
)
def test_accents_count_only_where_they_tell_speakers_apart(spelled, name):
    assert match_labels({"a.wav": spelled}, PATHS, ["José", "Rene", "René", "काम"]) == {0: name}


def test_a_name_in_doubt_is_refused():
    with pytest.raises(rtmeta.Error, match="ANN could be Ann or ann"):
        match_labels({"a.wav": "ANN"}, PATHS, ["Ann", "ann"])


def test_names_that_match_nobody_are_counted():
    rows = labels.read_labels({"1": "Jose", "2": "Jsoe", "3": "Bob", "4": "Bob", "5": "", "6": "josé"})
    assert labels.notes_on_names(rows, ["José"]) == [
        "Names that match no enrolled speaker, taken for strangers: 2, in 3 of the labels (Bob, Jsoe).",
        "Names matched without their accents: Jose as José.",
    ]
