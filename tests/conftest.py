import os

os.environ.update(
    DVC_NO_ANALYTICS="1",
    AWS_EC2_METADATA_DISABLED="true",
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    TOKENIZERS_PARALLELISM="false",
)

import pytest
from hypothesis import HealthCheck, settings

from tests.projects import Project

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The one run of the smoke preset that the DVC tests share. They work on copies of it."""
    project = Project.create(tmp_path_factory.mktemp("finished"))
    project.first_run = project.dvc("repro")
    project.commit()
    return project


@pytest.fixture
def project(finished, tmp_path):
    project = finished.copy(tmp_path / "project")
    yield project
    project.stop()
