"""Measure the bundled models on `test`, and put the tables and plots in their cards."""

import argparse
import csv
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from rtmeta.data.conditions import CONDITIONS
from rtmeta.data.manifest import Manifest, read_manifest
from rtmeta.training.evaluation import Evaluation, evaluate, summary
from rtmeta.training.evaluation.scoring import Report
from rtmeta.training.plots import draw_waiting
from tools.recipes.targets import CHILDRENS_CORPUS

MODELS = Path("models")
_MIN_SPEAKERS_PER_ROW = 15  # With fewer, no error at all still gives an interval of 0 to over 20%.


def _markdown(table: summary.Table) -> str:
    rows = (table.header, ["---"] * len(table.header), *table.rows)
    return f"**{table.title}**\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _age_band(cells: dict[str, str]) -> str:
    if not (years := re.match(r"\d+", cells["age"])):
        return "not stated"
    return "under 30" if int(years[0]) < 30 else "30 to 49" if int(years[0]) < 50 else "50 and over"


def _with_groups(manifest: Manifest) -> Manifest:
    """Ages come as years and as ranges, and most languages have a speaker or two: pool them into groups worth a row."""

    def pooled(column: str) -> dict[str, str]:
        speakers = Counter(value for value, _ in {(e.cells[column], manifest.unit(e)) for e in manifest.entries})
        return {value: value if count >= _MIN_SPEAKERS_PER_ROW else "all others" for value, count in speakers.items()}

    languages, corpora = pooled("language"), pooled("corpus")

    def regroup(cells: dict[str, str]) -> dict[str, str]:
        age = _age_band(cells) if cells["age_group"] == "adult" else cells["age_group"]
        return cells | {"age": age, "language": languages[cells["language"]], "source": corpora[cells["corpus"]]}

    return replace(manifest, entries=[replace(entry, cells=regroup(entry.cells)) for entry in manifest.entries])


def _phone(evaluation: Evaluation) -> Report:
    return next(report for report in evaluation.reports if report.condition == "phone")


def _retitled(tables: list[summary.Table], first: str) -> list[summary.Table]:
    return [
        replace(table, title=first if index == 0 else f"{table.title}, phone") for index, table in enumerate(tables)
    ]


def _write(model: str, evaluation: Evaluation, tables: list[summary.Table]) -> None:
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    draw_waiting(figure.add_subplot(), evaluation.reports)
    figure.savefig(MODELS / f"{model}.png", dpi=110)
    tables = [replace(summary.comparison(evaluation), title="By condition"), *tables]
    text = "\n".join([f"{summary.LEGEND}\n", f"![Error against waiting time]({model}.png)\n", *map(_markdown, tables)])
    card = MODELS / f"{model}.md"
    card.write_text(
        re.sub(r"(?s)(?<=<!-- figures -->\n).*(?=<!-- end -->)", lambda _: text, card.read_text("utf-8")), "utf-8"
    )


def write_gender_card(model: str, speech: Manifest, noise: list[Path]) -> None:
    adults = speech.where({"age_group": "adult"})
    evaluation = evaluate(adults, model, label="gender", conditions=CONDITIONS, noise=noise, sweep=False)
    phone = _phone(evaluate(adults, model, label="gender", by=["age", "language", "source"], conditions=["phone"]))
    young = evaluate(
        speech.where({"age_group": ["child", "teen"]}),
        model,
        label="gender",
        by=["age"],
        conditions=["phone"],
        sweep=False,
    )
    tables = _retitled(summary.group_tables(phone), "By gender, phone")
    tables.append(replace(summary.group_tables(_phone(young))[1], title="Children and teenagers, phone"))
    _write(model, evaluation, [*tables, summary.settings_table(phone), summary.curve_tables(phone)[0]])


def write_age_card(speech: Manifest, noise: list[Path]) -> None:
    inside = speech.where({"corpus": CHILDRENS_CORPUS, "age_group": ["child", "adult"]})
    evaluation = evaluate(
        inside, "age", label="age_group", by=["gender"], conditions=CONDITIONS, noise=noise, sweep=False
    )
    others = sorted({entry.cells["corpus"] for entry in speech.entries} - {CHILDRENS_CORPUS})
    adults = speech.where({"corpus": others, "age_group": "adult"})
    outside = evaluate(
        adults, "age", label="age_group", by=["gender", "age", "language"], conditions=["phone"], sweep=False
    )
    at_2_s = [(r.condition, str(next(at.error for at in r.by_wait if at.wait_s == 2))) for r in evaluation.reports]
    tables = [summary.Table("Error of a forced choice at 2 s", ("Condition", "Error"), at_2_s)]
    tables += _retitled(summary.group_tables(_phone(evaluation)), "By age group, phone")
    tables += _retitled(summary.group_tables(_phone(outside)), "Adults of the other corpora, in this and later tables")
    _write("age", evaluation, tables)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds speech/ and nonspeech/")
    parser.add_argument("--only", action="append", choices=["gender", "lin2003", "age"], help="may be repeated")
    args = parser.parse_args()
    data = args.data
    with (data / "nonspeech/manifest.csv").open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if (row["split"], row["kind"]) == ("test", "noise")]
    noises = [data / "nonspeech" / row["path"] for row in rows]
    test = _with_groups(read_manifest(data / "speech").where({"split": "test"}))
    for model in args.only or ("gender", "lin2003", "age"):
        if model == "age":
            write_age_card(test, noises)
        else:
            write_gender_card(model, test, noises)
