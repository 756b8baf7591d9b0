import shutil

import pytest

import rtmeta
from rtmeta.data.manifest import read_manifest
from rtmeta.data.splits import split_manifest
from tests.training.support import write_table


def split(folder, rows, label="gender", seed=0):
    return split_manifest(read_manifest(write_table(folder / "m.csv", rows)).labelled(label), seed)


def with_splits(rows):
    return [row | {"split": {"0": "Test", "1": "valid"}.get(row["speaker"][1], "train")} for row in rows]


@pytest.mark.parametrize("label", ["gender", "take"])
def test_no_speaker_is_in_two_splits_and_each_has_every_label(tmp_path, rows, label):
    rows = [row | {"take": row["path"][-5]} for row in rows]  # Every speaker has both of these labels.
    tests = set()
    for seed in range(5):
        splits = split(tmp_path, rows, label, seed)
        speakers = [frozenset(entry.speaker for entry in part.entries) for part in splits.values()]
        assert sum(map(len, speakers)) == len(frozenset.union(*speakers)) == 12
        assert all(len(part.labels) == 2 for part in splits.values())
        tests.add(speakers[2])
    assert len(tests) > 1


def test_speakers_as_labels_are_split_by_recording(tmp_path, rows):
    splits = split(tmp_path, [row | {"speaker": row["pitch"]} for row in rows], "speaker")
    assert [len(part.entries) for part in splits.values()] == [16, 4, 4]
    assert all(part.labels == ["high", "low"] for part in splits.values())


def test_given_splits_are_kept_and_a_missing_one_is_cut_from_train(tmp_path, rows):
    rows = [row | {"split": row["split"].replace("valid", "spare")} for row in with_splits(rows)]
    splits = split(tmp_path, rows)
    assert {entry.speaker for entry in splits["test"].entries} == {"f0", "m0"}
    assert [part.unit_count for part in splits.values()] == [6, 2, 2]
    assert "4 in spare" in splits["test"].notes[0]


def test_a_speaker_in_two_given_splits(tmp_path, rows):
    rows = with_splits(rows)
    rows[0]["split"] = "train"
    with pytest.raises(rtmeta.Error, match=r"leak: speaker f0 is in both train \(.*line 2\) and test \(.*line 3\)"):
        split(tmp_path, rows)


def test_a_copied_file_in_two_given_splits(tmp_path, rows):
    shutil.copy(tmp_path / rows[0]["path"], tmp_path / rows[5]["path"])
    with pytest.raises(rtmeta.Error, match=r"leak: .* are the same audio"):
        split(tmp_path, with_splits(rows))


def test_too_few_classes_or_speakers(tmp_path, rows):
    with pytest.raises(rtmeta.Error, match="every gender is 'female', and a model needs two"):
        split(tmp_path, rows[:12])
    with pytest.raises(rtmeta.Error, match="'femle' has 1 speaker, and 3 are needed"):
        split(tmp_path, [rows[0] | {"gender": "femle"}, *rows[1:]])
