from pathlib import Path

import numpy as np
import pytest

from softtrees.hub.cards import build_dataset_card
from softtrees.io.output_directory import read_provenance
from softtrees.projection.quality import QUALITY_CONFIG, _build_warnings, format_projection_summary
from tests.support import tiny


def test_quality_report_missing_line_locates_drift(project, write_file):
    lines = [" ".join(tree.words) for tree in tiny.generate_trees(140)]
    bitext = [write_file("a", "\n".join(lines[:-1])), write_file("b", "\n".join(lines[:70] + lines[71:]))]
    [warning] = project(bitext=bitext).provenance["quality"]["warnings"]
    assert "out of step" in warning
    assert int(warning.split()[3]) == pytest.approx(71, abs=5)


def test_quality_report_unknown_language_warns_only_after_drift(project, write_file):
    sources, targets = zip(*(line.split("\t") for line in tiny.generate_unseen_bitext(400)[0]), strict=True)

    def get_drift_warnings(target_lines):
        bitext = [write_file("a", "\n".join(sources[:-1])), write_file("b", "".join(target_lines))]
        return [
            warning for warning in project(bitext=bitext).provenance["quality"]["warnings"] if "out of step" in warning
        ]

    assert not get_drift_warnings(targets[:-1])
    assert int(get_drift_warnings(targets[:250] + targets[251:])[0].split()[3]) == pytest.approx(251, abs=10)


def test_quality_report_swapped_sides_warns(project, write_file):
    lines = [" ".join(tree.words) for tree in tiny.generate_trees(40)]
    bitext = [write_file("a", "\n".join(line[::-1] for line in lines)), write_file("b", "\n".join(lines))]
    assert any("swapped" in warning for warning in project(bitext=bitext).provenance["quality"]["warnings"])


def test_build_warnings_unmeasured_metrics_give_none():
    unmeasured = dict.fromkeys(("correspondence", "source_confidence", "target_confidence"), np.full(50, np.nan))
    assert _build_warnings(unmeasured, ["a"] * 50, QUALITY_CONFIG) == []


def test_project_unknown_script_warns(project, write_file, caplog):
    report = project(bitext=write_file("a.tsv", "the dog\tᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ\n")).provenance["quality"]
    assert report["unknown"] == 0.5
    assert "50% of the target side's subwords are unknown" in caplog.text


@pytest.fixture
def format_summary(dataset):
    def format_with_mass(mass, **changes):
        record = read_provenance(dataset / "en-de")
        overrides = {"pairs": 1000, "parser": {"name": "the bundled multilingual parser"}}
        return format_projection_summary(
            record | overrides | {"quality": record["quality"] | {"mass": mass, "warnings": []}} | changes
        )

    return format_with_mass


@pytest.mark.parametrize(("mass", "expected"), [(0.1, "0% to 30%"), (0.5, "25% to 55%"), (1, "60% to 90%")])
def test_projection_summary_mass_gives_clipped_las_range(format_summary, mass, expected):
    assert expected in format_summary(mass)


@pytest.mark.parametrize("change", [{"pairs": 40}, {"matching": "argmax"}, {"parser": {"name": "custom"}}])
def test_projection_summary_unmeasured_settings_have_no_las_range(format_summary, change):
    assert "(LAS)" not in format_summary(0.5, **change)


def test_projection_summary_bible_has_no_expected_accuracy(format_summary):
    assert "(LAS)" not in format_summary(0.5, is_bible=True)


@pytest.mark.parametrize("format_name", ["format-1", "format-2"])
def test_projection_summary_earlier_format_names_lines(format_name):
    [record_path] = (Path(__file__).parents[1] / "fixtures" / format_name).glob("dataset/*/softtrees.json")
    provenance = read_provenance(record_path.parent)
    first_line = provenance["quality"]["worst_pairs"][0]["line"]
    assert f"Least mass: line {first_line}, line" in format_projection_summary(provenance)
    assert f"| line {first_line} |" in build_dataset_card(provenance, "trees")


def test_dataset_card_markup_in_warning_stays_text(dataset):
    provenance = read_provenance(dataset / "en-de")
    provenance["quality"]["warnings"] = ["From about <img/src=x> the sides seem swapped."]
    assert "From about &#60;img/src=x&#62; the" in build_dataset_card(provenance, "trees")
