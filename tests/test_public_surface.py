"""Programs written against a release must keep working, so its names and flags are pinned."""

import dataclasses
import inspect
import re
import subprocess
import sys

from support import DATA, ROOT

import guardband as gb
from guardband._cli import application
from guardband._report.result import Reportable

# Users get these from functions, so their fields are public and their constructors are not.
RESULTS = (
    gb.Audit,
    gb.Backtest,
    gb.Estimate,
    gb.Certificate,
    gb.Menu,
    gb.Plan,
    gb.tables.Fit,
    gb.tables.MonteCarlo,
)


def arguments(name, function):
    """A line for each argument: its position if it has one, and its default."""
    yield name
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        place = {each.KEYWORD_ONLY: "", each.VAR_KEYWORD: "**"}.get(each.kind, f"{position}: ")
        default = "" if each.default is each.empty else f"={each.default!r}"
        if each.name != "self":
            yield f"{name}({place}{each.name}{default})"


def python_surface(module, prefix):
    for name in module.__all__:
        value, name = getattr(module, name), f"{prefix}.{name}"
        if inspect.ismodule(value):
            yield from python_surface(value, name)
        elif inspect.isfunction(value):
            yield from arguments(name, value)
        else:
            plain = value in RESULTS or issubclass(value, Exception)
            yield from [name] if plain else arguments(name, value)
            fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
            inherited = vars(Reportable) if issubclass(value, Reportable) else ()
            for member in dict.fromkeys([*(x.name for x in fields), *vars(value), *inherited]):
                found = getattr(value, member, None)
                if not member.startswith(("_", "set_")):
                    path = f"{name}.{member}"
                    yield from arguments(path, found) if callable(found) else [path]


def flags():
    for name in application.list_commands(None):
        command = application.get_command(None, name)
        yield from (f"guardband {name} {flag}" for each in command.params for flag in each.opts)


def surface():
    """Only what the user docs show is promised to stay."""
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    text = " ".join(page.read_text("utf-8") for page in pages if page.name != "architecture.md")
    shown = set(re.findall(r"[\w-]+", " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", text))))
    lines = [*python_surface(gb, "gb"), *python_surface(gb.sklearn, "gb.sklearn"), *flags()]
    return [x for x in lines if set(re.findall(r"-*[A-Za-z_][\w-]*", x.split("=")[0])) <= shown]


def test_nothing_is_added_or_lost_unnoticed():
    assert sorted(surface()) == sorted((DATA / "public_surface.txt").read_text().splitlines())


def test_the_reference_names_everything():
    page = (ROOT / "docs/reference.md").read_text("utf-8")
    names = [name for module in (gb, gb.tables, gb.plots, gb.bounds) for name in module.__all__]
    names += [line.split()[-1] for line in flags() if "--" in line]
    assert [name for name in names if name not in page] == []


def test_the_import_loads_nothing_heavy():
    program = "import sys, guardband; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    heavy = {"matplotlib", "duckdb", "pyarrow", "sklearn", "click", "narwhals", "scipy.special"}
    assert not loaded & heavy


def test_a_missing_extra_gives_its_install_command():
    program = "import sys; sys.modules['sklearn'] = None; import guardband.sklearn"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install 'scikit-learn" in result.stderr
