"""Runs the benchmarks and writes their page."""

import argparse
import compileall
import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

import guardband as gb
from benchmarks import (
    binary,
    cascades,
    commands,
    designs,
    judge,
    menu,
    monitoring,
    objects,
    opposing,
    planning,
    scale,
    sets,
    speed,
    study,
    tables,
)
from benchmarks.common import Setup, paragraph

SECTIONS = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        binary,
        menu,
        opposing,
        designs,
        study,
        judge,
        cascades,
        sets,
        objects,
        speed,
        commands,
        scale,
        tables,
        planning,
        monitoring,
    )
}


def introduction(setup):
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    packages = ", ".join(f"{name} {version(name)}" for name in ("mapie", "numpy", "duckdb"))
    data = "a folder of real scores" if setup.data else "synthetic and bundled data"
    return paragraph(f"""
        `make bench{" DATA=folder" * bool(setup.data)}` writes this page to `build/benchmarks.md`.
        This run used {data}{" and quick, reduced sizes" * setup.quick}, on {os.cpu_count()} cores
        ({named[1] if named else platform.machine()}) under {platform.system()}, with Python
        {platform.python_version()}, {packages}. `benchmarks/README.md` describes the folder and the
        options. The confidence is 0.9 throughout, so a true guarantee may miss in up to 10% of
        draws.""")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of real scores")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, help="rewrite just these sections")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks.md"))
    asked = parser.parse_args()
    if asked.data and not (asked.data / "binary").is_dir():
        parser.error(f"{asked.data} has no binary/ folder; see benchmarks/README.md")
    setup = Setup(asked.data, asked.quick)
    compileall.compile_dir(Path(gb.__file__).parent, quiet=1)  # as installing a wheel does
    asked.output.parent.mkdir(parents=True, exist_ok=True)
    before = asked.output.read_text() if asked.only and asked.output.exists() else ""
    if introduction(setup) not in before:  # measured on other data or another machine
        before = ""
    texts = dict(re.findall(r"(?ms)^## (.*?)\n\n(.*?)(?=\n\n## |\n\Z)", before))
    for name in asked.only or SECTIONS:
        print(f"Measuring {name}", file=sys.stderr)
        texts[SECTIONS[name].TITLE] = "\n\n".join(SECTIONS[name].run(setup))
        titles = [module.TITLE for module in SECTIONS.values() if module.TITLE in texts]
        parts = ["# Benchmarks", introduction(setup), *(f"## {t}\n\n{texts[t]}" for t in titles)]
        asked.output.write_text("\n\n".join(parts) + "\n")
    print(asked.output.read_text())


if __name__ == "__main__":
    main()
