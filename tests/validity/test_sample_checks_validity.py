"""How often the checks on a sample let a false certificate through, and how often they cry wolf."""

import numpy as np
import pytest
import samples
from samples import HARMLESS, NOT_PLAIN, PRECISION, RECALL

import guardband as gb

pytestmark = pytest.mark.slow
DRAWS = 100
STOPS = ("dependent_rows", "unused_column", "biased_labels")


def certificates(cli, draw, require, *options):
    for seed in range(DRAWS):
        samples.write(draw(np.random.default_rng(seed)))
        cli("certify rows.csv -o cert.json -r", require, list(options), status=None)
        yield gb.load("cert.json")


def is_false(cert):
    asked = cert.requirements[0]
    return cert.certified and getattr(samples, asked.metric)(cert.threshold) < asked.target


@pytest.mark.parametrize("name", NOT_PLAIN)
def test_few_false_certificates(name, cli):
    draw, require, _, *options = NOT_PLAIN[name]
    found = list(certificates(cli, draw, require, *options))
    print(name, sum(c.certified for c in found), "certified,", sum(map(is_false, found)), "false")
    assert sum(map(is_false, found)) <= 0.1 * DRAWS


@pytest.mark.parametrize(
    ("name", "column"), [("60 patients", "patient_id"), ("five incidents", "timestamp")]
)
def test_without_the_check_there_are_many(name, column, cli):
    draw, require, _ = NOT_PLAIN[name]
    assert sum(map(is_false, certificates(cli, draw, require, "--unused", column))) > 0.15 * DRAWS


@pytest.mark.parametrize("require", [RECALL, PRECISION])
@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_samples_pass(name, require, cli):
    stopped = sum(cert.cause in STOPS for cert in certificates(cli, HARMLESS[name], require))
    print(name, require, stopped, "stopped")
    assert stopped <= 0.05 * DRAWS


@pytest.mark.parametrize("options", [("--prevalence", "0.3"), ("--sampled", "20% of negatives")])
def test_labels_that_do_go_by_class_pass(options, cli):
    def draw(rng):
        return samples.blanked(rng, lambda label, score: np.where(label, 1, 0.2))

    stopped = sum(cert.cause in STOPS for cert in certificates(cli, draw, PRECISION, *options))
    assert stopped <= 0.05 * DRAWS
