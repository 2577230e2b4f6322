"""The manual's lists of layers and job keys are those that the code reads."""

import json
import re

import pytest
import tomllib
from conftest import EXAMPLES, MINIMAL, Run, shoal, the_error, write_rows

ROOT = EXAMPLES.parents[1]
DOCS = ROOT / "docs"
RELEASED = ROOT / "tests" / "apps" / "released"


@pytest.fixture(scope="module")
def keys():
    return {entry["key"]: entry for entry in json.loads(shoal("keys", "--json").stdout)["keys"]}


@pytest.fixture(scope="module")
def layers():
    return {entry["type"]: entry for entry in json.loads(shoal("layers", "--json").stdout)["layers"]}


def keys_of(layer):
    return {entry["key"]: entry for entry in layer["keys"]}


@pytest.mark.parametrize(("command", "page"), [("keys", "job-keys.md"), ("layers", "layer-types.md")])
def test_the_page_is_what_the_command_prints(command, page):
    advice = f"run: shoal {command} --markdown > docs/{page}"
    assert (DOCS / page).read_text() == shoal(command, "--markdown").stdout, advice


def test_every_key_that_a_probe_or_an_example_reads_has_a_meaning_and_no_other_has():
    shoal("keys", "--audit", *sorted(EXAMPLES.glob("*.toml")), *sorted(RELEASED.glob("*/job.toml")))


def test_every_key_that_the_source_spells_is_listed(keys, layers):
    """Even one in a branch that no probe and no example takes."""
    getter = re.compile(
        r"\.(?:flag|flag_if_set|integers?|numbers?|texts?|spelling|choice|choice_of|paths|rate|has_text)"
        r'\(\s*"(\w+)"'
    )
    folders = ["framework", "optim", "io", "layers", "apps/engine"]
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()]
    # These read model files and their own scraps of TOML.
    others = {"serving", "report", "reference", "first_job.cpp"}
    spelt = {
        key
        for path in sources
        if others.isdisjoint(path.relative_to(ROOT).parts)
        for key in getter.findall(path.read_text())
    }
    listed = {key.rpartition(".")[2] for key in keys}.union(*map(keys_of, layers.values()))
    assert len(spelt) > 100
    assert spelt - listed == set()


def test_defaults_are_those_that_a_run_saves(keys, layers, tmp_path):
    data = write_rows(tmp_path / "rows.csv", [(0, 1), (1, 2)])
    shoal("train", MINIMAL, "--set", f"data.train={data}", "--out", tmp_path / "run")
    with Run(tmp_path / "run", data).checkpoint() as file:
        saved = tomllib.loads(file.attrs["job"])
    written = tomllib.loads(MINIMAL.read_text())
    tables = [
        (saved["train"], written["train"], "train."),
        (saved["optimizer"], written["optimizer"], "optimizer."),
        (saved["tables"]["id"], written["tables"]["id"], "tables.NAME."),
    ]
    for ran, given, prefix in tables:
        filled = {key: value for key, value in ran.items() if key not in given}
        assert len(filled) > 5
        assert filled == {key: keys[prefix + key]["default"] for key in filled}
    assert saved["layers"][1]["bias"] is keys_of(layers["linear"])["bias"]["default"] is True


def test_a_value_beyond_a_listed_bound_is_refused(keys):
    for key in ("train.epochs", "tables.NAME.dim", "data.threads", "mesh.chunks"):
        entry = keys[key]
        for value in (entry["min"] - 1, entry["max"] + 1):
            assignment = f"{key.replace('NAME', 'id')}={value}"
            done = shoal("plan", MINIMAL, "--ranks", 1, "--set", assignment, status=2)
            assert f"must be from {entry['min']} to {entry['max']}" in the_error(done)


def test_what_depends_on_the_job_is_told_in_words(keys, layers):
    parts = keys["train.micro_batches"]
    assert (parts["min"], parts["max"], parts["range_rule"]) == (1, None, "`batch_size`")
    hidden = keys_of(layers["moe"])["hidden_dim"]
    assert (hidden["default"], hidden["default_rule"]) == (None, "twice the width")
    assert keys["train.shuffle_window"]["data"] == layers["fm"]["data"] == ["rows"]
    assert keys["data.columns.NAME.boundaries"]["column_types"] == ["bucket"]
    assert keys["tables.NAME.dim"]["required"]
    assert keys["data.stride"]["fixed_on_resume"]
    assert not keys["data.stride"]["fixed_in_evaluation"]


def test_one_type_or_some_keys_are_shown_once_on_any_ranks():
    text = shoal("layers", "linear", ranks=2).stdout
    assert text.count("bias: boolean; default: true") == 1
    assert "mlp" not in text
    found = json.loads(shoal("keys", "tables.item.evict", "--json").stdout)["keys"]
    assert [entry["key"] for entry in found] == [
        f"tables.NAME.evict_{end}" for end in ("after", "clock", "every")
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["layers", "hsut"], "did you mean 'hstu'"),
        (["keys", "trian"], "did you mean 'train'"),
        (["keys", "--json", "--markdown"], "excludes"),
    ],
)
def test_a_misspelt_request_is_refused(arguments, words):
    assert words in the_error(shoal(*arguments, status=2))
