"""The command or the Python call that makes a certificate again."""

import shlex

from guardband._certificate.contents import Contents
from guardband._certificate.rules import Answering, ScoreRule, Tiers
from guardband._certificate.vocabulary import VOCABULARIES
from guardband._data.design import BoundedLosses, ChosenRows, OwnLoss, RandomRows, Weighted

_SETTINGS = ("pos_label", "average", "empty", "cap", "ignore", "maximize", "bound", "fwer")


def command(cert: Contents) -> str:
    if cert.source is not None and cert.source.command:
        return shlex.join(cert.source.command)
    if isinstance(cert.design, ChosenRows):
        asked = f"{[str(each) for each in cert.requirements]!r}, budget={cert.design.budget}"
        return f"guardband.Study(y_score, {asked}, confidence={cert.confidence}, seed={cert.seed})"
    if isinstance(cert.rule, Tiers):
        pilot = ", fwer='pilot'" if cert.method == "pilot" else ""
        asked = f"{str(cert.requirements[0])!r}, costs=costs{pilot}, confidence={cert.confidence}"
        return f"guardband.certify_cascade(right, sure, {asked}, seed={cert.seed})"
    options: dict[str, object] = {key: cert.settings.get(key) for key in _SETTINGS}
    options |= {"confidence": cert.confidence, "seed": cert.seed}
    if cert.attempts > 1:
        options["attempts"] = cert.attempts
    if isinstance(cert.rule, ScoreRule) and cert.rule.lower_is_positive:
        options["lower_is_positive"] = True
    if "cost_of_miss" in cert.settings:
        options["costs"] = cert.settings["cost_of_miss"], cert.settings["cost_of_false_alarm"]
    if isinstance(cert.design, OwnLoss):
        arguments = _for_losses(cert)
    else:
        arguments = ["y_true", "y_score", repr([str(each) for each in cert.requirements])]
        if cert.rule.takes_groups or cert.rule.allows_groups:
            arguments.append(
                "groups=groups, shared=True" if cert.rule.allows_groups else "groups=groups"
            )
        if isinstance(design := cert.design, Weighted):
            arguments += [
                f"{name}={name}" for name in ("weights", "units") if getattr(design, name)
            ]
            options |= {
                "sampled": design.sampled,
                "prevalence": design.prevalence,
                "cap": design.cap,
            }
        if options["fwer"] == "pilot":  # what happens without thresholds
            del options["fwer"]
        elif options["fwer"] is not None:
            arguments.append("thresholds=thresholds")
    if isinstance(cert.rule, Answering):
        del options["maximize"]
    if not isinstance(cert.design, RandomRows | Weighted) and cert.method in ("crc", "rcps", "ltt"):
        options["method"] = cert.method
    arguments += [f"{key}={value!r}" for key, value in options.items() if value is not None]
    return f"guardband.{VOCABULARIES[cert.task].function}({', '.join(arguments)})"


def _for_losses(cert: Contents) -> list[str]:
    targets = {each.metric: each.target for each in cert.requirements}
    alpha = repr(targets if len(targets) > 1 else cert.requirements[0].target)
    if not isinstance(cert.design, BoundedLosses):
        return ["None", alpha, "candidates=candidates", "p_values=p_values"]
    arguments = ["losses", alpha, "candidates=candidates"]
    limits = dict(cert.design.limits)
    if set(limits.values()) != {1}:
        arguments.append(f"max_loss={limits if len(limits) > 1 else max(limits.values())!r}")
    return arguments
