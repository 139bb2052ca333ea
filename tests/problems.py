"""A problem for each kind of rule and design, to audit, monitor and store its certificate."""

from functools import cache, partial

from populations import DESIGNS, problem

binary = partial(problem, "certify")
triage = partial(problem, "certify_triage")
answers = partial(problem, "certify_selective", shape="answers")
classes = partial(problem, "certify_selective", shape="classes")
cascade = partial(problem, "certify_cascade")
sets = partial(problem, "certify_multilabel", shape="sets", rows=600)
losses = partial(problem, "certify_losses", shape="losses", rows=600)

SIDES = ["precision >= 0.85", "npv >= 0.93"]
COSTS = {"miss": 5, "false_alarm": 1}
PROBLEMS = {
    **{design: binary("precision >= 0.8", design=design) for design in DESIGNS},
    "recall": binary("recall >= 0.85"),
    "recall by weight": binary("recall >= 0.85", design="weights"),
    "recall from a queue": binary("recall >= 0.8", design="queue"),
    "f1": binary("f1 >= 0.75"),
    "f1 of units": binary("f1 >= 0.7", design="units"),
    "two requirements": binary(["precision >= 0.7", "recall >= 0.75"]),
    "costs": binary("cost <= 0.4", costs=COSTS),
    "lower": binary("npv >= 0.95", lower=True),
    "lower queue": binary("precision >= 0.8", design="queue", lower=True),
    "two columns": binary("precision >= 0.8", shape="two columns"),
    "groups": binary("recall >= 0.8", groups=2, apart=1),
    "groups of units": binary("precision >= 0.75", design="units", groups=2, apart=1),
    "groups of cases": binary(
        "precision >= 0.7", design="cases", groups=2, prevalence={"north": 0.2, "south": 0.3}
    ),
    "shared": binary("recall >= 0.8", groups=2, shared=True),
    "shared by weight": binary("recall >= 0.8", design="weights", groups=2, shared=True),
    "triage": triage(SIDES),
    "triage with a cap": triage([*SIDES, "reviewed <= 0.3"]),
    "triage of one side": triage(["precision >= 0.999", "recall >= 0.9"]),
    "lower triage by weight": triage(SIDES, design="weights", lower=True),
    "abstention": answers("accuracy >= 0.9"),
    "abstention by weight": answers("accuracy >= 0.9", design="weights"),
    "abstention by group": answers("accuracy >= 0.9", groups=2, apart=1),
    "abstention among classes": classes("accuracy >= 0.92"),
    "routing": classes("precision >= 0.85"),
    "routing by group": classes("precision >= 0.8", groups=2),
    "two tiers": cascade("accuracy >= 0.85", "two tiers", costs=[1, 20]),
    "three tiers": cascade("accuracy >= 0.85", "three tiers", costs=[1, 9, 50]),
    "lower tiers": cascade("error <= 0.15", "two tiers", lower=True),
    "sets": sets("recall >= 0.85"),
    "sets by crc": sets("recall >= 0.85", method="crc"),
    "lower sets": sets("f1 >= 0.6", lower=True, empty="perfect"),
    "pooled": sets("precision >= 0.75", average="pooled"),
    "each label": sets("recall >= 0.8", average="label", apart=1),
    "each label by crc": sets("recall >= 0.8", average="label", apart=1, method="crc"),
    "each label by wsr": sets("recall >= 0.7", average="label", apart=1, bound="wsr"),
    "masks": sets("recall >= 0.85", shape="masks", rows=200),
    "losses": losses(0.25, method="rcps"),
    "losses by crc": losses(0.25, method="crc"),
    "losses by ltt": losses(0.5, method="ltt", max_loss=2, maximize=range(0, -10, -1)),
}


@cache
def certificate(name):
    return PROBLEMS[name].solve()
