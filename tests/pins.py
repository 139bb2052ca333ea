"""Recording results as JSON, and comparing them with what was recorded."""

import json
import math
import subprocess
import sys
from collections.abc import Mapping

import numpy as np


def plain(value):
    """As JSON would give it back, with infinities and NaN as text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, float):
        return float(f"{value:.12g}") if math.isfinite(value) else str(value)
    return value


def write(path, results):
    """One result a line, so that a diff names those that moved."""
    lines = (f" {json.dumps(name)}: {json.dumps(result)}" for name, result in results.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def differences(found, recorded, relative=1e-9, place="result"):
    """A line for each value that moved by more than rounding could explain."""
    if isinstance(found, dict) and isinstance(recorded, dict) and found.keys() == recorded.keys():
        keys = recorded
    elif isinstance(found, list) and isinstance(recorded, list) and len(found) == len(recorded):
        keys = range(len(recorded))
    else:
        if float in (type(found), type(recorded)) and {type(found), type(recorded)} <= {int, float}:
            same = math.isclose(found, recorded, rel_tol=relative, abs_tol=1e-9)
        else:
            same = found == recorded
        return [] if same else [f"{place} is {found!r}, and was {recorded!r}"]
    return [
        line
        for key in keys
        for line in differences(found[key], recorded[key], relative, f"{place}[{key!r}]")
    ]


def command(*words):
    """Runs the command line, which must take its input, and returns what it printed."""
    program = [sys.executable, "-m", "guardband", *map(str, words)]
    result = subprocess.run(program, capture_output=True, encoding="utf-8", check=False)
    assert result.returncode in (0, 1), result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result.stdout


def write_csv(path, columns):
    """NaN is written as a blank."""
    rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
    lines = (",".join(str(cell) if cell == cell else "" for cell in row) for row in rows)
    path.write_text("\n".join([",".join(columns), *lines, ""]))
