"""guardband sql"""

from pathlib import Path

from guardband._certificate.contents import usable_rule
from guardband._cli import terminal
from guardband._cli.command import CERT, command
from guardband._core.atomic import write_text
from guardband._core.errors import InputError, listing, show
from guardband._core.options import OPTIONS, Option, Options
from guardband._pipeline.certificate import Certificate, load
from guardband._rules.sql import DIALECTS


@command(
    Option("dialect", "NAME", f"{', '.join(DIALECTS)}. The first by default."),
    OPTIONS["score"].with_help("The score column; for tiers, one each. Default: as certified."),
    Option("group", "COL", "The group column. Default: as certified."),
    OPTIONS["output"].with_help("Default: standard output."),
    arguments=[CERT],
)
def sql(cert_path: Path, options: Options) -> None:
    """Print a certified rule as an SQL expression.

    It decides as apply does, and is NULL where apply leaves the decision blank.

    \b
    Examples:
      guardband sql cert.json --dialect postgres
      guardband sql cert.json --dialect spark --score p_fraud -o rule.sql
    """
    cert, output, group = load(cert_path), options["output"], options["group"]
    rule = usable_rule(cert)
    rule.check_applies(has_groups=group is not None or rule.takes_groups)
    scores = options["score"] or _certified_columns(cert, "score")
    if rule.takes_groups and group is None:
        group, *others = _certified_columns(cert, "group")
        if others:
            raise InputError(
                f"These groups join {listing([group, *others])}. Add a column that joins them, "
                f"with values such as {show(rule.part_names[0])}, and name it with --group."
            )
    terminal.check_outputs([output], [cert_path])
    score = scores[0] if len(scores) == 1 else scores
    text = cert.sql(score, group=group, dialect=options["dialect"] or "ansi")
    if output is None:
        terminal.say_exactly(f"{text}\n")
    else:
        write_text(output, f"{text}\n")


def _certified_columns(cert: Certificate, role: str) -> list[str]:
    names = cert.source.columns.get(role, ()) if cert.source else ()
    if in_lists := [name for name in names if "*" in name]:
        raise InputError(
            f"This certificate read its {role}s from lists, as {show(in_lists[0])}. SQL needs a "
            f"table with a row for each entry. Name its {role} column with --{role}."
        )
    if not names:
        raise InputError(
            f"This certificate does not name its {role} column. Give it with --{role}."
        )
    return list(names)
