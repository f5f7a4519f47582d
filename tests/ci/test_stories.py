import pytest

from tests.ci import one_push, story


def test_the_main_job(repo):
    story.from_first_run_to_a_fixed_regression(repo, repo.project.worsen)


@pytest.mark.slow
def test_drift(active, model):
    story.from_active_through_stale_to_retired(active, model)


@pytest.mark.slow
def test_the_two_commands(active):
    story.record_then_accept(active)
    assert "Accepted by `maintainer`" in active.report(1)
    assert "holds the checks" in active.comments(1)[-1]


@pytest.mark.slow
@pytest.mark.parametrize("told", one_push.STORIES)
def test_a_prompt_edit(project, model, github, told):
    told(project, model, github.forge)
