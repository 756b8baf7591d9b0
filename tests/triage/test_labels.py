import pytest

import rtmeta
from rtmeta.triage.labels import match_labels

PATHS = [
    "a.wav",
    "calls/1/a.wav",
    "calls/2/a.wav",
    "zip://x/b.wav::one.zip",
    "zip://x/b.wav::two.zip",
    "cafe\u0301.wav",
]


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
