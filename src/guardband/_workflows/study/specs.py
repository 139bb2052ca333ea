"""A study's options as the task and the specs that the pipeline uses."""

from dataclasses import replace

from guardband._core import options as option_table
from guardband._core.types import Scalar
from guardband._evidence.designs.chosen_rows import ChosenRows, ChosenUnits
from guardband._evidence.source import Inputs
from guardband._methods.spec import ScoreSpec
from guardband._pipeline.score_task import ScoreTask
from guardband._pipeline.task import task_named
from guardband._workflows.study.state import StudyState, StudyTerms


def task_and_spec(terms: StudyTerms) -> tuple[ScoreTask, ScoreSpec]:
    task = task_named(terms.task)
    assert isinstance(task, ScoreTask)
    spec = task.specify(option_table.checked(terms.as_options()), Inputs(None, None))
    if terms.units is None:
        return task, replace(spec, design=ChosenRows(budget=terms.budget))
    return task, replace(spec, design=ChosenUnits(budget=terms.budget, units=terms.units))


def arm_specs(state: StudyState) -> list[ScoreSpec]:
    """Return a spec for each requirement, with the share of δ that each of its arms has."""
    return [spec for _, spec in named_specs(state)][: len(state.terms.requirements)]


def named_specs(state: StudyState) -> list[tuple[Scalar | None, ScoreSpec]]:
    """Return each arm's name and spec, in the order of their requirements."""
    task, spec = task_and_spec(state.terms)
    return list(task.part_specs(spec, [arm.group for arm in state.arms if arm.requirement == 0]))
