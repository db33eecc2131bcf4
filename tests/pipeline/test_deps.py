"""dvc.yaml's source deps against what each stage really imports."""

from modulefinder import ModuleFinder
from pathlib import Path

import pytest
import yaml

from tests.projects import REPOSITORY, STAGES

DECLARED = yaml.safe_load((REPOSITORY / "dvc.yaml").read_bytes())["stages"]


def imported(stage):
    finder = ModuleFinder([str(REPOSITORY / "src")])
    finder.run_script(str(REPOSITORY / "stages" / f"{stage}.py"))
    files = [Path(module.__file__) for module in finder.modules.values() if module.__file__]
    return {file.relative_to(REPOSITORY).as_posix() for file in files if file.name != "__init__.py"}


def listed(stage):
    paths = [REPOSITORY / dep for dep in DECLARED[stage]["deps"] if dep.startswith(("src/", "stages/"))]
    files = [file for path in paths for file in (path.glob("*.py") if path.is_dir() else [path])]
    return {file.relative_to(REPOSITORY).as_posix() for file in files if file.name != "__init__.py"}


def test_the_stages_are_the_eight():
    assert list(DECLARED) == STAGES


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_lists_all_it_imports_and_nothing_that_only_later_stages_do(stage):
    assert imported(stage) - listed(stage) == set()
    so_far = set().union(*map(imported, STAGES[: STAGES.index(stage) + 1]))
    assert listed(stage) - so_far == set()


def test_post_training_readers_and_the_exporter_never_retrain_the_base():
    base = set().union(*map(listed, STAGES[:4]))
    assert not [
        file for file in base if any(part in file for part in ("conversations", "examples", "export/", "tasks/"))
    ]


def test_package_files_hold_no_code_that_deps_would_miss():
    for file in (REPOSITORY / "src").rglob("__init__.py"):
        assert compile(file.read_bytes(), file, "exec").co_names == ("__doc__",), file
