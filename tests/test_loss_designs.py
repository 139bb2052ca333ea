"""Units, weights and sampling for cascades, a choice of model, and the caller's own losses."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy

import guardband as gb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NAMES = ["small", "medium", "large"]
QUEUE = "100% of score >= 0.6, 25% of the rest"


def runs(questions=500, seed=0, tiers=(0, 1, 2)):
    """Each question is run one to five times, and is about as hard each time."""
    rng, tiers = np.random.default_rng(seed), list(tiers)
    question = np.repeat(np.arange(questions), rng.integers(1, 6, questions))
    sure = (
        0.9 * rng.random((questions, 3))[question] + 0.1 * rng.random((len(question), 3))
    ).round(4)
    luck = np.where(
        rng.random(sure.shape) < 0.9, rng.random((questions, 3))[question], rng.random(sure.shape)
    )
    right = luck < [0.5, 0.7, 0.96] + sure * [0.5, 0.3, 0]
    return right[:, tiers], sure[:, tiers[:-1]], question


def frame(right, sure, **others):
    columns = {f"confidence_{name}": each for name, each in zip(NAMES, sure.T, strict=False)}
    columns |= {f"correct_{name}": each for name, each in zip(NAMES, right.T * 1, strict=True)}
    return pd.DataFrame(others | columns)


def answers(cert, right, sure):
    return right[np.arange(len(right)), cert.predict(sure)]


def by_question(values, question):
    return pd.Series(values).groupby(question).mean().to_numpy()


def simulated_p_value(values, limit):
    """The Dirichlet test, straight from its definition."""
    draws = np.random.default_rng(0).exponential(size=(20_000, len(values) + 1))
    return np.mean(draws @ np.append(values, limit) >= 0)


@pytest.mark.parametrize("tiers", [(0, 2), (0, 1, 2)])
def test_each_question_counts_once_in_a_cascade(tiers):
    right, sure, question = runs(tiers=tiers)
    cert = gb.certify_cascade(right, sure, "accuracy >= 0.88", units=pd.Series(question, name="q"))
    assert "averaged with each q counting once" in str(cert)
    assert cert.counts["units"] == 500
    expected = by_question(answers(cert, right, sure), question).mean()
    assert cert.estimates["accuracy"] == pytest.approx(expected)

    right, sure, question = runs(seed=1, tiers=tiers)
    means = by_question(answers(cert, right, sure), question)
    found = gb.audit(right, sure, cert, units=question)
    assert found.estimates["accuracy"] == pytest.approx(means.mean())
    assert found.intervals["accuracy"][1] == pytest.approx(
        gb.bounds.upper_bound(means, 0.05, bound="dirichlet"), abs=1e-6
    )
    with pytest.raises(gb.InputError, match="units"):
        gb.audit(right, sure, cert)
    monitor = gb.Monitor(cert)
    assert not monitor.update(right, sure, units=question)
    assert monitor.update(right & (question % 3 > 0)[:, None], sure, units=question)


@pytest.mark.parametrize("design", ["units", "weights"])
def test_two_tiers_stop_where_testing_every_step_would(design):
    right, sure, question = runs(150, tiers=(0, 2))
    amounts = np.random.default_rng(0).lognormal(size=len(right))
    declared = {"units": question} if design == "units" else {"weights": amounts, "cap": 3}
    cert = gb.certify_cascade(right, sure, "accuracy >= 0.85", **declared)

    def passes(threshold):
        wrong = ~np.where(sure[:, 0] >= threshold, right[:, 0], right[:, 1])
        losses = 0.15 + np.minimum(amounts, 3) / 3 * (wrong - 0.15)
        losses = by_question(wrong, question) if design == "units" else losses
        return gb.bounds.p_value(losses, 0.15, bound="dirichlet") <= 0.1

    first_failure = next(score for score in np.unique(sure)[::-1] if not passes(score))
    assert ((sure >= cert.thresholds[0]) == (sure > first_failure)).all()


@pytest.mark.parametrize("fwer", [None, "pilot"])
def test_a_design_that_changes_nothing_is_the_binomial_test(fwer):
    right, sure, _ = runs(tiers=(0, 2))
    plain = gb.certify_cascade(right, sure, "accuracy >= 0.88", fwer=fwer)
    assert (
        gb.certify_cascade(right, sure, "accuracy >= 0.88", fwer=fwer, sampled="10%").rule
        == plain.rule
    )
    cert = gb.certify_cascade(
        right, sure, "accuracy >= 0.88", fwer=fwer, units=np.arange(len(right))
    )
    errors = (~answers(cert, right, sure)).sum()
    assert scipy.stats.binom.cdf(errors, len(right), 0.12) <= 0.1
    assert fwer or cert.rule == plain.rule


@pytest.mark.parametrize("lower", [False, True])
def test_rates_go_by_the_first_tiers_confidence(lower):
    right, sure, _ = runs(1500)
    rates = np.where(sure[:, 0] >= 0.6, 1, 0.25)
    kept = np.random.default_rng(0).random(len(right)) < rates
    costs = np.array([1, 9, 50]) + 0.0 * right
    sampled, given = (QUEUE.replace(">= ", "<= -"), -sure) if lower else (QUEUE, sure)
    options = {"sampled": sampled, "lower_is_positive": lower}
    cert = gb.certify_cascade(
        right[kept], given[kept], "accuracy >= 0.88", costs=costs[kept], **options
    )
    with_blanks = np.where(kept[:, None], right, np.nan)
    again = gb.certify_cascade(with_blanks, given, "accuracy >= 0.88", costs=costs, **options)
    assert again.rule == cert.rule

    accuracy = np.average(answers(cert, right, given)[kept], weights=1 / rates[kept])
    paid = np.cumsum(costs[0] * [*(t is not None for t in cert.thresholds), True])[
        cert.predict(given)
    ]
    assert cert.estimates["accuracy"] == pytest.approx(accuracy)
    assert cert.estimates["cost"] == pytest.approx(np.average(paid[kept], weights=1 / rates[kept]))
    assert gb.audit(with_blanks, given, cert).estimates["accuracy"] == pytest.approx(accuracy)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampled": "30% of wrong answers"}, "depends on which model answers"),
        ({"sampled": "100% of score >= 0.5, 0% of the rest"}, "about every row"),
        ({"sampled": QUEUE, "units": True}, "no proof for sampled together with units"),
        ({"weights": True}, "Give a cap"),
        ({"weights": True, "units": True}, "Give a cap"),
        ({"cap": 3}, "neither was given"),
    ],
)
def test_a_cascade_refuses_what_has_no_proof(options, message):
    right, sure, question = runs(50)
    options = {name: question + 1 if value is True else value for name, value in options.items()}
    with pytest.raises(gb.InputError, match=message):
        gb.certify_cascade(right, sure, "accuracy >= 0.8", **options)


def test_agreement_under_sampling_must_say_which_rows_were_picked():
    right, sure, _ = runs(tiers=(0, 2))
    cert = gb.certify_cascade(right[:, 0], sure, "agreement >= 0.9", sampled=QUEUE)
    with pytest.raises(gb.InputError, match="unclear whether they were sampled"):
        gb.audit(np.where(cert.predict(sure) == 0, right[:, 0], np.nan), sure, cert)


def test_many_rows_are_counted_as_few_are():
    """Above some thousands, rows are merged before the path is counted."""
    right, sure, _ = runs(4000)
    costs = np.random.default_rng(0).random(right.shape) * [1, 9, 50]
    cert = gb.certify_cascade(right, sure, "accuracy >= 0.9", costs=costs)
    reached = np.arange(3) <= cert.predict(sure)[:, None]
    assert cert.estimates["accuracy"] == pytest.approx(answers(cert, right, sure).mean())
    assert cert.estimates["cost"] == pytest.approx((costs * reached).sum() / len(right))


def test_the_advice_for_a_cascades_dependent_rows_works(cli):
    right, sure, question = runs()
    frame(right, sure, question=question).to_csv("rows.csv", index=False)
    command = "certify rows.csv --task cascade -r accuracy>=0.88"
    advice = " ".join(cli(command, status=1).output.split())
    assert "name 'question' with --unit (units=)." in advice
    cli(command, "--unit question --cap 5 -o cert.json")
    cert = gb.load("cert.json")
    assert cert.estimates["accuracy"] == pytest.approx(answers(cert, right, sure).mean())


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_the_advice_for_a_cascades_blank_labels_works(cli, is_shuffled):
    right, sure, _ = runs(1500)
    kept = np.random.default_rng(0).random(len(right)) < np.where(sure[:, 0] >= 0.6, 1, 0.25)
    table = frame(np.where(kept[:, None], right, np.nan), sure)
    table.iloc[:, [1, 0, 2, 3, 4] if is_shuffled else slice(None)].to_csv("rows.csv", index=False)
    command = "certify rows.csv --task cascade -r accuracy>=0.88"
    assert "--sampled" in cli(command, status=1).output
    cli(command, ["--sampled", QUEUE], "-o cert.json")
    expected = gb.certify_cascade(right[kept], sure[kept], "accuracy >= 0.88", sampled=QUEUE)
    assert gb.load("cert.json").thresholds == expected.thresholds
    wrong_rates = ["--sampled", QUEUE.replace("25%", "80%")]
    assert "do not fit" in " ".join(cli(command, wrong_rates, status=1).output.split())


@pytest.mark.parametrize("method", ["ltt", "rcps", "crc"])
def test_own_losses_by_unit_are_those_of_their_means(method):
    _, sure, question = runs()
    losses = 4 * sure[:, :1] ** np.linspace(1, 6, 12)
    means = pd.DataFrame(losses).groupby(question).mean().to_numpy()
    cert = gb.certify_losses(losses, 1.0, max_loss=4, method=method, units=question)
    by_hand = gb.certify_losses(means, 1.0, max_loss=4, method=method)
    assert cert.candidates == by_hand.candidates
    assert cert.estimates == pytest.approx(by_hand.estimates)
    assert "the mean loss, averaged with each unit counting once, is at most 1" in repr(cert)

    monitor, other = gb.Monitor(cert), gb.Monitor(by_hand)
    assert monitor.update_losses(losses[:, 0], units=question) == other.update_losses(means[:, 0])
    found = gb.audit(losses[:, 3], None, cert, units=question).intervals["loss"]
    assert found == pytest.approx(gb.audit(means[:, 3], None, by_hand).intervals["loss"])


def test_the_p_value_of_weighted_losses():
    rng = np.random.default_rng(0)
    wrong, amounts = rng.random(200) < 0.15, rng.lognormal(size=200)
    cert = gb.certify_losses(wrong, 0.23, method="ltt", weights=amounts, cap=4, confidence=0.7)
    capped = np.minimum(amounts, 4)
    assert cert.p_value == pytest.approx(
        simulated_p_value(capped * (wrong - 0.23), 4 * 0.77), abs=0.007
    )
    assert cert.estimates["loss"] == pytest.approx(np.average(wrong, weights=capped))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": True, "skip_missing": 1}, "no proof for skip_missing together with units"),
        ({"units": True, "bound": "binomial"}, "for a plain sample"),
        ({"sampled": QUEUE}, "no score"),
        ({"units": [1, 2]}, "units"),
    ],
)
def test_own_losses_refuse_what_has_no_proof(options, message):
    right, _, question = runs(50)
    options = {name: question if value is True else value for name, value in options.items()}
    with pytest.raises(gb.InputError, match=message):
        gb.certify_losses(~right, 0.3, method="ltt", **options)


def write_results(is_long, seed=0):
    right, _, question = runs(seed=seed)
    table = pd.DataFrame(right * 1, columns=NAMES).assign(question=[f"q{q}" for q in question])
    if is_long:
        table = table.melt("question", var_name="model", value_name="correct")
    table.to_csv("rows.csv", index=False)
    return by_question(~right[:, 1], question).mean()


@pytest.mark.parametrize("is_long", [False, True])
def test_choose_follows_its_advice_on_repeated_runs(cli, is_long):
    error = write_results(is_long)
    command = "certify rows.csv --task choose -r accuracy>=0.8 --costs 1,9,50"
    assert "Name 'question' with --unit" in " ".join(cli(command, status=2).stderr.split())
    assert "each question counting once" in " ".join(
        cli(command, "--unit question -o cert.json").output.split()
    )
    cert = gb.load("cert.json")
    assert (cert.candidate, cert.counts["units"]) == ("medium", 500)
    assert cert.estimates["error"] == pytest.approx(error)

    error = write_results(is_long, seed=1)
    assert f"{1 - error:.1%}" in cli("audit cert.json rows.csv", status=None).output
    assert "500 units counted" in cli("monitor cert.json rows.csv").output


def test_a_long_table_counts_what_a_candidate_lacks_as_failures(cli):
    lines = [f"q{q},{model},1\n" for q in range(100) for model in "aab"]
    lines = ["q0,a,\n", *lines[1:], "extra,b,1\n"]
    Path("rows.csv").write_text("question,model,correct\n" + "".join(lines))
    command = "certify rows.csv --task choose -r accuracy>=0.8 --costs 1,2 --unit question"
    cli(command, "-o cert.json")
    assert gb.load("cert.json").estimates["error"] == pytest.approx((1 / 2 + 1) / 101)
    assert "averaged" in cli(command, "--cap 3", status=2).stderr


def test_choose_keeps_the_largest_loss_apart_from_a_cap_on_weights(cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(4 * rng.random((400, 2)) ** [3, 9], columns=["short", "long"])
    table.assign(amount=rng.lognormal(size=400)).to_csv("rows.csv", index=False)
    command = "certify rows.csv --task choose -r loss<=0.8 --weight amount --cap 5"
    assert "max_loss" in cli(command, status=2).stderr
    cli(command, "--max-loss 4 -o cert.json")
    cert, table = gb.load("cert.json"), pd.read_csv("rows.csv")
    assert (cert.candidate, cert.design.cap, cert.design.limits["loss"]) == ("long", 5, 4)
    assert cert.estimates["loss"] == pytest.approx(
        np.average(table.long, weights=table.amount.clip(0, 5))
    )


def with_chances(seed=0):
    """Hard questions are kept less often, by a chance that no confidence shows."""
    rng = np.random.default_rng(seed)
    sure, chances = rng.random((4000, 2)).round(4), rng.choice([0.2, 0.5, 1], 4000)
    accuracy = np.column_stack([[0.5, 0.75] + sure * [0.5, 0.25], np.full(4000, 0.98)])
    right = rng.random((4000, 3)) < accuracy - 0.05 * (chances < 0.3)[:, None]
    kept = rng.random(4000) < chances
    return right[kept], sure[kept], chances[kept]


def test_a_column_of_chances_in_python(tmp_path):
    right, sure, chances = with_chances()
    declared = {"sampled": chances, "lowest_rate": 0.2}
    cascade = gb.certify_cascade(right, sure, "accuracy >= 0.88", **declared)
    own = gb.certify_losses(~right, 0.2, method="ltt", **declared)
    accuracy = np.average(answers(cascade, right, sure), weights=1 / chances)
    assert cascade.estimates["accuracy"] == pytest.approx(accuracy)
    assert own.estimates["loss"] == pytest.approx(np.average(~right[:, 2], weights=1 / chances))
    lower_floor = gb.certify_losses(~right, 0.2, method="ltt", sampled=chances, lowest_rate=0.01)
    assert lower_floor.p_value > own.p_value
    for cert in (cascade, own):
        assert "sampled or not" in repr(cert)
        cert.save(tmp_path / "cert.json")
        assert gb.load(tmp_path / "cert.json") == cert
    assert eval(own.call, {"guardband": gb, "losses": ~right, "sampled": chances}) == own

    right, sure, chances = with_chances(1)
    accuracy = np.average(answers(cascade, right, sure), weights=1 / chances)
    assert gb.audit(right, sure, cascade, sampled=chances).estimates["accuracy"] == pytest.approx(
        accuracy
    )
    assert not gb.Monitor(cascade).update(right, sure, sampled=chances)
    assert not gb.Monitor(own).update_losses(~right[:, 2], sampled=chances)
    assert gb.Monitor(own).update_losses(chances < 0.3, sampled=chances)
    assert not gb.Monitor(own).update_losses(chances < 0.3, sampled="100%")
    with pytest.raises(gb.InputError, match="Give sampled for these"):
        gb.audit(right, sure, cascade)
    with pytest.raises(gb.InputError, match="below the lowest rate"):
        gb.certify_cascade(right, sure, "accuracy >= 0.88", sampled=chances, lowest_rate=0.3)
    with pytest.raises(gb.InputError, match="no proof for sampled together with units"):
        gb.audit(right, sure, cascade, sampled=chances, units=np.arange(len(right)))
    with pytest.raises(gb.InputError, match="no result at all"):
        gb.certify_losses(
            [[0, 1], [None, None]], 0.2, method="ltt", sampled=[1, 1], lowest_rate=0.5
        )


@pytest.mark.parametrize("shape", ["cascade", "wide", "long"])
def test_a_column_of_chances_in_files(cli, shape):
    def write(seed):
        right, sure, chances = with_chances(seed)
        table = frame(right, sure, question=np.arange(len(right)), kept=chances)
        if shape == "long":
            table = table.filter(regex="^(?!confidence)").melt(
                ["question", "kept"], var_name="model", value_name="correct"
            )
        table.to_csv("rows.csv", index=False)
        return right, sure, chances

    def estimate(right, sure, chances):
        wrong = ~(answers(cert, right, sure) if shape == "cascade" else right[:, 2])
        return np.average(wrong, weights=1 / chances)

    rows = write(0)
    task = "cascade -r error<=0.12" if shape == "cascade" else "choose -r accuracy>=0.88"
    cli("certify rows.csv --sampled kept --lowest-rate 20% -o cert.json --task", task)
    cert = gb.load("cert.json")
    assert (cert.design.chances, cert.design.lowest_rate) == ("kept", 0.2)
    assert cert.estimates["error"] == pytest.approx(estimate(*rows))
    rows = write(1)
    found = json.loads(cli("audit cert.json rows.csv --json").stdout)
    assert found["estimates"]["error"] == pytest.approx(estimate(*rows))
    cli("monitor cert.json rows.csv --state state.json")


def test_a_cascade_takes_whole_units_only(cli):
    right, sure, question = runs()
    results = np.where(question[:, None] % 7 == 0, np.nan, right)
    frame(results, sure, question=question).to_csv("rows.csv", index=False)
    command = "certify rows.csv --task cascade -r accuracy>=0.85 --unit question"
    cli(command, "-o cert.json")
    results[::9] = np.nan
    frame(results, sure, question=question).to_csv("rows.csv", index=False)
    for refused in (command, "audit cert.json rows.csv"):
        assert "only some of their rows" in cli(refused, status=2).stderr


def test_a_long_table_hides_no_missing_line_and_no_amount(cli):
    lines = [
        (f"u{user}", f"q{user}.{question}", 1.0, model, int(model == "a" or question > 0))
        for user in range(200)
        for question in range(4)
        for model in "ab"
        if model == "b" or question < 2 + user % 2
    ]
    table = pd.DataFrame(lines, columns=["user_id", "question", "amount", "model", "correct"])
    table.to_csv("long.csv", index=False)
    choose = "--task choose -r accuracy>=0.9 --unit user_id"
    cli("certify long.csv", choose, status=1)
    table.drop(columns="question").to_csv("runs.csv", index=False)
    assert "missing lines" in cli("certify runs.csv", choose, status=2).stderr
    assert "--key" in cli("certify runs.csv", choose, "--weight amount --cap 9", status=2).stderr


def test_new_rows_with_counts_are_refused_where_the_counts_would_be_ignored():
    right, sure, _ = runs(tiers=(0, 2))
    counts = np.full(len(right), 3)
    cascade = gb.certify_cascade(right, sure, "accuracy >= 0.8")
    chosen = gb.certify_losses(~right, 0.2, method="ltt")
    with pytest.raises(gb.InputError, match="counts has no use"):
        gb.audit(right, sure, cascade, counts=counts)
    with pytest.raises(gb.InputError, match="counts has no use"):
        gb.Monitor(cascade).update(right, sure, counts=counts)
    with pytest.raises(gb.InputError, match="counts has no use"):
        gb.audit(~right[:, 1], None, chosen, counts=counts)


def test_chances_are_refused_beside_p_values():
    with pytest.raises(gb.InputError, match="sampled has no use"):
        gb.certify_losses(None, 0.2, method="ltt", p_values=[0.01], sampled=np.full(9, 0.5))


def test_an_audit_of_weighted_losses_keeps_the_scale_of_the_loss():
    losses, weights = np.random.default_rng(0).uniform(0, 30, (2, 600))
    cert = gb.certify_losses(losses, 20, method="ltt", max_loss=30, weights=weights, cap=30)
    found = gb.audit(losses[:400], None, cert, weights=weights[:400])
    assert "the mean loss by weight, each row counting for at most 30, is at most 20," in " ".join(
        str(found).split()
    )
