from pathlib import Path

import pytest

import rtmeta
from rtmeta.data.manifest import read_manifest

CLEAN = "path,speaker,gender\na.wav,ann,female\nb c.wav,bob,male\nsub/d.wav,dee,female\n"
EXPECTED = [("a.wav", "ann", "female"), ("b c.wav", "bob", "male"), ("sub/d.wav", "dee", "female")]


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.fixture
def read(tmp_path):
    touch(tmp_path, *(path for path, _, _ in EXPECTED))

    def read_text(text):
        (tmp_path / "m.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_manifest(tmp_path / "m.csv").labelled("gender")

    return read_text


def summary(manifest, folder):
    return [(Path(e.path).relative_to(folder).as_posix(), e.speaker, e.label) for e in manifest.entries]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Calls of May, by path,,\n,,\n" + CLEAN + ",,\n\n",
        "File,calls.xlsx\n" + CLEAN,
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("path,speaker,gender", '"File Name","Speaker ID",GENDER'),
        CLEAN.replace("ann,female", "Ann,F").replace(",male", ",MALE"),
        CLEAN.replace(",male", ",male."),
        CLEAN.replace("sub/", "sub\\"),
        CLEAN.replace("b c.wav", "path,speaker,gender\n# a remark\nb c.wav"),
        CLEAN + "./a.wav,ann,female\n",
        ",path,speaker,gender,format\n" + "".join(f"{n},{','.join(row)},wav\n" for n, row in enumerate(EXPECTED)),
    ],
)
def test_tables_as_people_save_them(read, tmp_path, text):
    assert summary(read(text), tmp_path) == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("path,gender\n", "holds no recordings"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("gender", "sex"), "no column 'gender', only path, speaker, sex"),
        (CLEAN.replace("speaker", "Gender"), "two columns are called gender"),
        (CLEAN.replace("b c", "gone"), r"line 3: no such file: .*gone\.wav"),
        (CLEAN.replace("bob", "Smith, Bob"), "line 3: 4 cells under 3 columns"),
        (CLEAN.replace("bob", '"bob'), "line 3: a quotation mark is never closed"),
        (CLEAN + ",eve,female\n", "line 5: the path is empty"),
        (CLEAN + "a.wav,ann,male\n", "listed as both female and male"),
    ],
)
def test_faults_are_named(read, text, cause):
    with pytest.raises(rtmeta.Error, match=cause):
        read(text)


def test_rows_with_no_label_are_counted(read):
    manifest = read(CLEAN + "x.wav,x,\ny.wav,y,Unknown\n")
    assert len(manifest.entries) == 3
    assert manifest.notes == ("Rows left out: 2 with no gender.",)


def test_a_common_voice_release(tmp_path):
    touch(tmp_path, "clips/1.mp3", "clips/2.mp3", "clips/3.mp3")
    header = "client_id\tpath\tsentence\tgender\n"
    (tmp_path / "train.tsv").write_text(f'{header}c1\t1.mp3\t"Hm, he said\tmale_masculine\nc2\t2.mp3\tSo.\tfemale\n')
    (tmp_path / "test.tsv").write_text(f"{header}c3\t3.mp3\tNo.\tfemale_feminine\nc4\t4.mp3\t\tdo_not_wish_to_say\n")
    manifest = read_manifest(tmp_path).labelled("gender")
    expected = [("clips/1.mp3", "c1", "male"), ("clips/2.mp3", "c2", "female"), ("clips/3.mp3", "c3", "female")]
    assert summary(manifest, tmp_path) == expected
    assert [entry.split for entry in manifest.entries] == ["train", "train", "test"]
    assert summary(read_manifest(tmp_path / "train.tsv").labelled("gender"), tmp_path) == expected[:2]


def test_a_common_voice_spontaneous_speech_release(tmp_path):
    touch(tmp_path, "audios/1.mp3", "audios/2.mp3", "audios/3.mp3", "audios/4.mp3")
    (tmp_path / "ss-corpus-el.tsv").write_text(
        "client_id\taudio_id\taudio_file\ttranscription\tgender\tsplit\n"
        'c1\t1\t1.mp3\t"Hm [noise]\tmale_masculine\ttrain\nc2\t2\t2.mp3\t\tfemale\tunassigned\nc3\t3\t3.mp3\t\t\t\n'
    )
    (tmp_path / "ss-reported-audios-el.tsv").write_text("client_id\taudio_file\treason\nc4\t4.mp3\tother\n")
    for source in (tmp_path, tmp_path / "ss-corpus-el.tsv"):
        manifest = read_manifest(source).labelled("gender")
        assert summary(manifest, tmp_path) == [("audios/1.mp3", "c1", "male"), ("audios/2.mp3", "c2", "female")]
        assert [entry.split for entry in manifest.entries] == ["train", ""]


@pytest.mark.parametrize("text", ['"two\nlines"', '"a ""tab""\there"'])
def test_a_transcription_may_be_quoted(tmp_path, text):
    touch(tmp_path, "audios/1.mp3")
    (tmp_path / "ss-corpus-el.tsv").write_text(
        f"client_id\taudio_file\ttranscription\tgender\nc1\t1.mp3\t{text}\tmale\n"
    )
    assert summary(read_manifest(tmp_path).labelled("gender"), tmp_path) == [("audios/1.mp3", "c1", "male")]


def test_one_folder_per_class(tmp_path):
    touch(tmp_path, "train/de/uwe/1.wav", "train/fr/2.flac", "train/fr/notes.txt", "val/de/ute/3.wav")
    manifest = read_manifest(tmp_path, "language").labelled("language")
    assert [(e.split, e.label, e.speaker) for e in manifest.entries] == [
        ("train", "de", "uwe"),
        ("train", "fr", ""),
        ("dev", "de", "ute"),
    ]
    assert read_manifest(tmp_path / "train").labelled("label").labels == ["de", "fr"]
    with pytest.raises(rtmeta.Error, match="in no class's folder"):
        read_manifest(tmp_path / "train/fr")


def test_corpora_do_not_share_speakers(read):
    manifest = read("path,corpus,speaker,gender\na.wav,x,19,female\nb c.wav,y,19,male\n")
    assert manifest.unit_count == 2


def test_what_a_class_s_folder_holds_besides_audio_is_counted(tmp_path):
    (tmp_path / "high").mkdir()
    for name in "a.wav", "a.txt":
        (tmp_path / "high" / name).write_text("words")
    assert read_manifest(tmp_path).notes == ("In the folders, skipped 1 file that holds no audio: 1 .txt.",)
