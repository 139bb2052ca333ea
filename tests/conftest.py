import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from support import binormal

from guardband._cli import application

os.environ["MPLBACKEND"] = "Agg"
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command line in an empty folder. Text is split at spaces; a list is not."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GUARDBAND_TRACEBACK", "1")

    def run(*parts, status=0, stdin=None):
        words = []
        for part in parts:
            words += (
                part.split()
                if isinstance(part, str)
                else [part]
                if isinstance(part, Path)
                else part
            )
        words = list(map(str, words))
        result = CliRunner().invoke(application, words, stdin, catch_exceptions=False)
        assert status is None or result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def rows(cli):
    """Writes rows.csv, and returns its labels and scores."""
    labels, scores = binormal(400)
    scores = (1 / (1 + 2.0**-scores)).round(3)
    lines = [f"{score},{label:d}\n" for score, label in zip(scores, labels.tolist(), strict=True)]
    Path("rows.csv").write_text("score,label\n" + "".join(lines))
    return labels, scores
