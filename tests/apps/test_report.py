import json
import re
from html.parser import HTMLParser

import pytest
from conftest import shoal, the_error


class Element:
    def __init__(self, tag, attributes, parent):
        self.tag, self.attributes, self.parent = tag, dict(attributes), parent
        self.children = []
        self.text = ""

    def find(self, tag=None):
        inside = [element for child in self.children for element in [child, *child.find()]]
        return [element for element in inside if tag in (None, element.tag)]


class Page(HTMLParser):
    """Insists that every element is closed in its turn."""

    def __init__(self, file):
        super().__init__()
        self.root = self.open = Element("", {}, None)
        self.feed(file.read_text(encoding="utf-8"))
        assert self.open is self.root

    def handle_starttag(self, tag, attributes):
        element = Element(tag, attributes, self.open)
        self.open.children.append(element)
        if tag != "meta":
            self.open = element

    def handle_endtag(self, tag):
        assert tag == self.open.tag
        self.open.parent.text += self.open.text
        self.open = self.open.parent

    def handle_data(self, data):
        self.open.text += data

    def sections(self):
        return {section.children[0].text: section for section in self.root.find("section")}

    def tables(self, section):
        """For each table, its rows by their first cell, and their cells by their column."""
        tables = []
        for table in self.sections()[section].find("table"):
            head, *rows = [[cell.text for cell in row.children] for row in table.find("tr")]
            tables.append({row[0]: dict(zip(head[1:], row[1:], strict=True)) for row in rows})
        return tables

    def charts(self, section):
        return {figure.find("b")[0].text: figure for figure in self.sections()[section].find("figure")}


def readings_of(chart):
    return [
        [tuple(map(float, reading.split(","))) for reading in line.attributes["data-readings"].split()]
        for line in chart.find("polyline")
    ]


def points_of(shape):
    return [tuple(map(float, point.split(","))) for point in shape.attributes["points"].split()]


def write_log(folder, lines, tail=""):
    folder.mkdir(parents=True)
    texts = [json.dumps({"split": "train"} | line) + "\n" for line in lines]
    (folder / "metrics.jsonl").write_text("".join(texts) + tail)
    return folder


@pytest.fixture
def report(tmp_path):
    def make(*folders, ranks=None):
        shoal("report", *folders, "--out", tmp_path / "report.html", ranks=ranks)
        return Page(tmp_path / "report.html")

    return make


def test_runs_are_compared(new_run, report):
    settings = ["train.steps=4", "data.hold_out_validation=true", "eval.every=2"]
    runs = [new_run(), new_run()]
    runs[0].train(*settings, "optimizer.clip_norm=1")
    runs[1].train(*settings, "optimizer.clip_norm=1.0", "layers.encoder.blocks=1", "eval.top_k=[10]")
    page = report(*(run.folder for run in runs), ranks=2)

    assert list(page.sections()) == ["Results", "Differences", "Training", "Validation", "Tables", "Jobs"]
    progress, test, validation = page.tables("Results")
    for name, run in zip(["run0", "run1"], runs, strict=True):
        assert (progress[name]["step"], progress[name]["latest checkpoint"]) == ("4", "4")
        assert test[name]["mrr"] == f"{run.lines('test')[-1]['mrr']:.4f}"
        assert validation[name]["hr@10"] == f"{run.lines('validation')[-1]['hr@10']:.4f}"
    assert test["run1"]["hr@50"] == "\N{EN DASH}"
    assert page.tables("Differences") == [
        {
            "eval.top_k": {"run0": "[10, 50, 200]", "run1": "[10]"},
            "layers.encoder.blocks": {"run0": "2", "run1": "1"},
        }
    ]

    charts = page.charts("Training")
    assert list(charts) == ["loss", "learning_rate", "samples per second"]
    for curve, run in zip(readings_of(charts["loss"]), runs, strict=True):
        assert curve == [(line["step"], pytest.approx(line["loss"], rel=1e-5)) for line in run.lines("train")]
    assert [len(curve) for curve in readings_of(charts["samples per second"])] == [4, 4]
    assert readings_of(page.charts("Tables")["rows"])[0][-1][1] == len(runs[0].by_id("counts", "item"))
    assert not [element for element in page.root.find() if {"src", "href"} & element.attributes.keys()]


def test_a_run_that_stopped_early_shows_its_best_step(new_run, report):
    run = new_run()
    stopping = ["early_stopping.metric=mrr", "early_stopping.patience=2", "data.hold_out_validation=true"]
    run.train(*stopping, "eval.every=1", "optimizer.learning_rate=1e-30")
    progress, test, validation = report(run.folder).tables("Results")
    assert [table["run0"]["step"] for table in (progress, test, validation)] == ["3", "1", "1"]


def test_a_long_curve_is_thinned_and_keeps_its_spikes(tmp_path, report):
    spikes = {12_345: 9.0, 40_001: 0.5}
    lines = [{"step": step, "loss": spikes.get(step, 1.0)} for step in range(1, 50_001)]
    chart, close_up = report(write_log(tmp_path / "long", lines)).charts("Training").values()
    assert all(step > 24_000 and 0.99 < mean <= 1 for step, mean in readings_of(close_up)[0])
    (curve,) = readings_of(chart)
    assert 200 <= len(curve) <= 400
    assert curve[-1] == (50_000, 1)
    assert [reading[2:] for reading in curve if len(reading) > 2] == [(1, 9), (0.5, 1)]

    heights = sorted({y for _, y in points_of(chart.find("polygon")[0])})
    grid = [path.attributes["d"] for path in chart.find("path") if path.attributes["class"] == "grid"]
    ticks = [float(text.text) for text in chart.find("text") if "class" in text.attributes]
    first, last = (float(re.search(r" (.*)H", line)[1]) for line in (grid[0], grid[-1]))
    drawn = [ticks[0] + (y - first) / (last - first) * (ticks[-1] - ticks[0]) for y in heights]
    assert drawn == pytest.approx([9, 1, 0.5], abs=0.01)


def test_the_best_value_of_each_metric_is_marked(tmp_path, report):
    results = {"a": [0.7, 0.45, 1.3, 0.5], "b": [0.8, 0.55, 0.9, 0.5], "c": [None, 0.65, 0.6, 0.5]}
    for name, values in results.items():
        metrics = dict(zip(["auc", "buy.log_loss", "calibration", "tie"], values, strict=True))
        write_log(tmp_path / name, [{"step": 1, "split": "test"} | metrics])
    page = report(*(tmp_path / name for name in results))
    assert [mark.text for mark in page.root.find("strong")] == ["0.4500", "0.8000", "0.9000"]


def test_experts_are_shaded_by_their_load(tmp_path, report):
    def line(step, *shares):
        loads = {f"layers.a.b.load.{expert}": share for expert, share in enumerate(shares)}
        return {"step": step, "layers.a.b.dropped": 0, "layers.a.b.load_skew": 2 * max(shares)} | loads

    page = report(write_log(tmp_path / "run", [line(1, 0.5, 0.5), line(2, 0, 1)]))
    assert [title.text for title in page.root.find("h3")] == ["a.b"]
    assert "Always 0: dropped." in page.sections()["Experts"].text
    charts = page.charts("Experts")
    assert list(charts) == ["load by expert", "load_skew"]
    cells = [path.attributes for path in charts["load by expert"].find("g")[0].children]
    experts = {cell["class"]: re.findall(r" (\d)H", cell["d"]) for cell in cells}
    assert experts == {"shade0": ["0"], "shade4": ["0", "1"], "shade6": ["1"]}


def test_unfinished_runs_and_odd_numbers_are_drawn(tmp_path, report):
    odd = [{"loss": 1e308, "flat": 3, "wide": 1e-310}, {"loss": -1e308, "flat": 3, "wide": 1, "none": None}]
    killed = write_log(tmp_path / "x" / "run", [{"step": n + 1} | odd[n] for n in (0, 1)], '{"step":3,"spl')
    (killed / "timing.jsonl").write_text('{"step":1,"time":86400.5,"samples_per_second":1234.5}\n{"st')
    page = report(killed, write_log(tmp_path / "y" / "run", []))
    (progress,) = page.tables("Results")
    assert {name: row["step"] for name, row in progress.items()} == {"x/run": "2", "y/run": "0"}
    assert progress["x/run"]["last line"] == "1970-01-02 00:00:00 UTC"
    assert "x/run is not known: it has no checkpoint yet" in page.sections()["Differences"].text
    assert list(page.charts("Training")) == ["loss", "flat", "wide", "samples per second"]
    assert all(
        0 <= x <= 336 and 0 <= y <= 200 for line in page.root.find("polyline") for x, y in points_of(line)
    )


def test_names_stay_text(tmp_path, report):
    name = "<em title='é'>\"&amp;{0}"
    lines = [
        {"step": 1, name: 1, f"tables.{name}.rows": 2, "tables.b.rows": 2},
        {"step": 1, "split": "test", name: 3},
    ]
    page = report(write_log(tmp_path / name, lines))
    assert page.root.find("em") == []
    assert page.tables("Results")[1] == {name: {"step": "1", name: "3.0000"}}
    assert page.charts("Training")[name].find("svg")[0].attributes["aria-label"] == name
    assert list(page.charts("Tables")) == [f"rows of {name}", "rows of b"]


def test_bad_input_is_named_and_leaves_the_earlier_page(tmp_path):
    page = tmp_path / "report.html"
    page.write_text("earlier")
    good = write_log(tmp_path / "good", [{"step": 1}])
    foreign = write_log(tmp_path / "foreign", [{"step": 1}], "a note\n")
    for folder, out, words in [
        (tmp_path / "absent", page, "absent: this is not a folder"),
        (good / "metrics.jsonl", page, "metrics.jsonl: this is not a folder"),
        (tmp_path, page, "this is not a run's folder"),
        (foreign, page, "foreign/metrics.jsonl:2: not a JSON object"),
        (good, good / "metrics.jsonl", "must end in .html"),
        (good, tmp_path / "absent" / "report.html", "there is no folder"),
    ]:
        assert words in the_error(shoal("report", folder, "--out", out, status=2))
    assert page.read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["foreign", "good", "report.html"]
