"""The manual: its examples, its size, and the site that is built from it."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from napari_spi.cli import main

ROOT = Path(__file__).parents[1]
MANUAL = {
    page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8")
    for page in sorted(ROOT.glob("docs/**/*.md"))
}
README = (ROOT / "README.md").read_text(encoding="utf-8")
# Commands that train for long stand in `shell` blocks, which are not run.
EXAMPLES = {
    name: re.findall(r"```(python|sh(?=\nnapari-spi))\n(.*?)```", text, re.S)
    for name, text in (MANUAL | {"README.md": README}).items()
}


@pytest.mark.parametrize("page", [name for name in EXAMPLES if EXAMPLES[name]])
def test_the_examples_run_in_turn(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for language, example in EXAMPLES[page]:
        if language == "python":
            exec(compile(example, page, "exec"), names)
            continue
        for line in example.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert (program, result.exit_code) == ("napari-spi", 0), f"{line}\n{result.output}"


def test_the_manual_stays_short():
    assert len(MANUAL) <= 24
    assert sum(len(text.split()) for text in MANUAL.values()) <= 19_000


def test_the_site_builds_and_loads_nothing_from_other_hosts(tmp_path):
    """In strict mode, so every link and anchor between the pages is checked too."""
    pytest.importorskip("mkdocs")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "-d", tmp_path], cwd=ROOT, check=True)
    foreign = re.compile(r"""(?:<link[^>]+href=|src=|url\(|@import )["']?(?:https?:)?//.*""")
    for file in [*tmp_path.rglob("*.html"), *tmp_path.rglob("*.css")]:
        assert foreign.findall(file.read_text(encoding="utf-8")) == [], file.name
    reference = (tmp_path / "api.html").read_text(encoding="utf-8")
    assert "Time that the detector collects light" in reference  # the help of an option
    assert "_HELP" not in reference  # and not the name of a constant that holds one


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_links_into_the_manual_lead_to_files_and_headings(name):
    text = (ROOT / name).read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", text):
        assert (ROOT / target).exists()
        headings = re.findall(r"^#+ (.*)", MANUAL.get(target, ""), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
        assert anchor in ["", *anchors], target


@pytest.mark.parametrize("page", [name for name in MANUAL if "evidence" in name])
def test_the_evidence_names_benchmarks_that_exist(page):
    names = re.findall(r"\bbenchmarks\.(\w+)", MANUAL[page])
    assert names
    assert [name for name in names if not (ROOT / "benchmarks" / f"{name}.py").exists()] == []


def test_the_readme_lists_every_page():
    assert [name for name in MANUAL if f"({name})" not in README] == []


def test_the_references_page_has_every_paper_of_the_citation_file():
    dois = re.findall(r"doi: (\S+)", (ROOT / "CITATION.cff").read_text(encoding="utf-8"))
    assert dois
    assert [doi for doi in dois if doi not in MANUAL["docs/references.md"]] == []
