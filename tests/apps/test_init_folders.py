"""`shoal init` on folders that hold more than one log."""

import gzip

import pytest
import tomllib
from conftest import shoal, the_error, write_rows
from test_init import clicks, init_and_train


def make_folder(tmp_path, *names):
    folder = tmp_path / "logs"
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_rows(folder / name, *clicks())
    return folder


def roles(folder, *flags):
    """The job's keys for files, relative to the folder, and the warnings."""
    process = shoal("init", folder, *flags)
    data = tomllib.loads(process.stdout.replace(f"{folder}/", "").replace(str(folder), "."))["data"]
    return [data.get(key) for key in ("train", "validation", "test")], process.stderr


@pytest.mark.parametrize(
    ("names", "expected", "warning"),
    [
        (["trainset.csv", "testset.csv"], ["trainset.csv", None, "testset.csv"], "data.test by name"),
        (["aTrain.csv", "aTest.csv"], ["aTrain.csv", None, "aTest.csv"], "data.test by name"),
        (["a.csv", "eval.csv"], ["a.csv", None, "eval.csv"], "data.test by name"),
        (["a.csv", "eval.csv", "test.csv"], ["a.csv", "eval.csv", "test.csv"], "data.validation by name"),
        (["all.csv", "train.csv", "test.csv"], ["train.csv", None, "test.csv"], "may repeat their rows"),
        (["split=a/1.csv", "split=test/1.csv"], ["split=a/1.csv", None, "split=test/1.csv"], "data.test"),
        (["valid.csv", "test.csv"], [".", None, None], "perhaps for testing"),
        (["variant=control/1.csv", "variant=test/1.csv"], [".", None, None], "perhaps for testing"),
        (["fold=a/1.csv", "fold=test/1.csv"], ["fold=a/1.csv", None, "fold=test/1.csv"], "data.test"),
        (["CTRTrain.csv", "CTRTest.csv"], ["CTRTrain.csv", None, "CTRTest.csv"], "data.test"),
        (["a/train.csv", "test/train.csv"], ["a/train.csv", None, "test/train.csv"], "data.test"),
        (["train_dev.csv", "test_dev.csv"], ["train_dev.csv", None, "test_dev.csv"], "data.test"),
        (["adstrain.csv", "adstest.csv"], [".", None, None], "perhaps for testing"),
        (["train.csv", "full.csv"], ["train.csv", None, None], "may repeat their rows"),
        (["jan.csv", "feb.csv"], [".", None, None], ""),
        (["ab_test_jan.csv", "feb.csv", "latest.csv"], [".", None, None], "perhaps for testing"),
        (["day_9.csv", "day_10.csv"], [["day_9.csv", "day_10.csv"], None, None], ""),
        ([f"day_{day}.csv" for day in range(101)], [".", None, None], "list the files in that order"),
    ],
)
def test_names_give_roles_and_each_choice_is_told(tmp_path, names, expected, warning):
    found, warnings = roles(make_folder(tmp_path, *names))
    assert found == expected
    assert warning in warnings
    assert bool(warning) == bool(warnings)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("job.toml", b"", "no rows"),
        ("get.sh", b"#!/bin/sh\n", "no rows|header"),
        ("plot.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), ""),
        ("test.csv", b"kind,mobile\n" + b"k1,0\nk2,1\n" * 2000, "other columns"),
        ("test.csv", b"click,kind\n" + b",k1\n" * 2000, "no labels"),
        ("test.csv", b"click,kind\n" + b"-1,k1\n" * 2000, "no labels"),
        ("test.csv", b"click,kind\n", "no rows"),
        ("users.csv", b"user,is_new\n" + b"7,0\n8,1\n" * 2000, "other columns"),
        ("rest.csv", b"0,k0\n1,k1\n", "no header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_left_out_and_the_job_trains(tmp_path, name, content, cause):
    folder = make_folder(tmp_path, "clicks.csv")
    (folder / name).write_bytes(content)
    found, warnings = roles(folder)
    assert found == ["clicks.csv", None, None]
    assert f"{name} is left out" in warnings
    assert any(words in warnings for words in cause.split("|"))
    assert init_and_train(tmp_path, "logs")[1]["auc"] > 0.95


def test_an_unlabelled_test_is_found_among_many_files(tmp_path):
    folder = make_folder(tmp_path, *(f"train_{part:03}.csv" for part in range(70)))
    (folder / "test.csv").write_text("kind,size\nk1,3\n")
    assert "test.csv is left out" in roles(folder)[1]


def test_the_label_that_is_asked_for_tells_which_file_is_the_log(tmp_path):
    folder = make_folder(tmp_path, "clicks.csv")
    write_rows(folder / "sales.csv", [(row % 7, f"s{row % 3}") for row in range(50)], "spent,shop")
    assert roles(folder, "--label", "spent")[0] == ["sales.csv", None, None]


def test_a_damaged_part_of_the_log_is_an_error(tmp_path):
    packed = gzip.compress(make_folder(tmp_path, "a.csv").joinpath("a.csv").read_bytes())
    (tmp_path / "1.csv.gz").write_bytes(packed)
    (tmp_path / "2.csv.gz").write_bytes(packed[:-20])
    assert "2.csv.gz" in the_error(shoal("init", tmp_path / "*.gz", status=2))


@pytest.mark.parametrize("wider", ["1.csv", "2.csv"])
def test_a_column_that_comes_or_goes_costs_no_rows(tmp_path, wider):
    folder = make_folder(tmp_path, "1.csv", "2.csv")
    write_rows(folder / wider, *clicks(900, age=lambda row: row % 50))
    found, warnings = roles(folder)
    assert found == [".", None, None]
    assert ('"age" is left out' if wider == "1.csv" else "2.csv has other columns") in warnings
    assert init_and_train(tmp_path, "logs")[1]["auc"] > 0.95


def test_a_file_that_is_left_out_costs_no_columns(tmp_path):
    folder = make_folder(tmp_path, "old.csv")
    write_rows(folder / "train.csv", *clicks(900, age=lambda row: row % 50))
    assert 'from = "age"' in shoal("init", folder).stdout


def test_a_file_whose_labels_begin_late_is_kept(tmp_path):
    folder = make_folder(tmp_path, "1.csv")
    write_rows(folder / "2.csv", *clicks(900, click=lambda row: row % 2 if row > 250 else ""))
    assert roles(folder)[0] == [".", None, None]


def test_types_suit_the_test_file_too(tmp_path):
    folder = tmp_path / "logs"
    folder.mkdir()
    write_rows(folder / "train.csv", *clicks(age=lambda row: row % 50))
    write_rows(folder / "test.csv", *clicks(age=lambda row: row % 50 or "unknown"))
    assert init_and_train(tmp_path, "logs")[1]["split"] == "test"
