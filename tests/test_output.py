import csv
import io
import os

import pytest

import rtmeta
from rtmeta.output import atomic_write, csv_lines, printable


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("good")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write("half")
        file.flush()
        raise KeyboardInterrupt
    assert [(found, found.read_text()) for found in tmp_path.iterdir()] == [(path, "good")]


def test_a_link_and_a_private_mode_survive(tmp_path):
    path, link = tmp_path / "out", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    with atomic_write(link) as file:
        file.write("new")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (True, b"new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with atomic_write(tmp_path / "pipe") as file:
        file.write("é")
    assert os.read(reader, 9) == "é".encode()
    os.close(reader)


def test_a_missing_folder_is_reported_before_the_work(tmp_path):
    with pytest.raises(rtmeta.Error, match=r"cannot write .*out: No such"), atomic_write(tmp_path / "nowhere" / "out"):
        pytest.fail("the work began")


def test_another_file_s_error_is_not_blamed_on_the_output(tmp_path):
    with pytest.raises(FileNotFoundError), atomic_write(tmp_path / "out"):
        (tmp_path / "input").read_bytes()


def test_cells_stay_text_and_stay_in_their_row():
    text = csv_lines([["=1+1", " @x", "a\r=b", 'é,"', -1.5]])
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["'=1+1", "' @x", "a\r=b", 'é,"', "-1.5"]]


def test_control_characters_are_spelled_out():
    assert printable("é \x1b[2J\n\udcff") == r"é \x1b[2J\n\udcff"
    assert printable("\u202egpj.wav\x9b") == r"\u202egpj.wav\x9b"


@pytest.mark.parametrize("name", ["Jean\xa0Luc", "王\u3000芳", "می\u200cخورم", "שרה\u200f"])
def test_names_stay_as_typed(name):
    assert printable(name) == name
