"""Every code block and example runs, and every link leads somewhere."""

import doctest
import os
import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from support import ROOT

PAGES = [
    *(ROOT / name for name in ("README.md", "CHANGELOG.md", "benchmarks/README.md")),
    *sorted(ROOT.glob("docs/**/*.md")),
]
EXAMPLES = {
    "abstention": "0.6 ask a person",
    "cascade": "0.6 ask the large model",
    "estimator": "['malignant' 'benign']",
    "groups": "No certified rule covers the group 'island'",
    "monitoring": "Week 5. Alarm",
    "tagger": "mean recall per row",
    "triage": "['reject' 'review' 'accept']",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


def with_speed(page):
    """The manual's pages start many processes. The README is among the quick tests."""
    is_slow = page.parent != ROOT
    return pytest.param(page, marks=[pytest.mark.slow] * is_slow)


@pytest.mark.xdist_group("docs")
@pytest.mark.parametrize("page", [*map(with_speed, PAGES)], ids=lambda p: str(p.relative_to(ROOT)))
def test_code_blocks(page, folder):
    names, printed = {}, ""
    for language, code in re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", page.read_text("utf-8")):
        assert language in ("python", "pycon", "sh", "text")
        if "pyspark" in code and not shutil.which("java"):
            pytest.skip("Spark needs Java 17, which is not installed")
        if language == "python":
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                exec(code, names)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
            assert not doctest.DocTestRunner().run(test, clear_globs=False).failed
            names = test.globs
        elif language == "sh":
            for target in re.findall(r"(?m)^(make [\w-]+)", code):  # these set up, so CI runs them
                assert target in (ROOT / ".ci/run").read_text()
            commands = re.sub(r"(?m)^(make|pip install) .*", "", code)
            printed = subprocess.check_output(["bash", "-ec", commands], text=True)
        elif printed:  # part of the output of the commands above it, however that wraps
            assert " ".join(code.split()) in " ".join(printed.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.slow
def test_examples(name, folder):
    output = subprocess.check_output([sys.executable, f"examples/{name}.py"], text=True)
    assert EXAMPLES[name] in output


@pytest.mark.slow
def test_the_example_data_comes_from_its_script(folder):
    def values():
        return list(map(float, re.findall(r"[\d.]+", Path("examples/tumours.csv").read_text())))

    committed = values()
    subprocess.run([sys.executable, "examples/score_tumours.py"], check=True)
    assert values() == pytest.approx(committed, abs=0.005)
