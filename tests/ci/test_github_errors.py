"""What a job does when GitHub's API fails. `responses` answers PyGithub's requests in place of the server."""

import re
import time

import pytest
import requests
import responses

from tests.ci.story import worse_pull


@pytest.fixture
def judge(active, github, monkeypatch):
    """Return a function that runs a blocked pull request's job, while GitHub gives each of `answers` in turn."""
    waits, sleep = [], time.sleep
    monkeypatch.setattr("time.sleep", lambda seconds: waits.append(seconds) if seconds >= 0.5 else sleep(seconds))
    number = worse_pull(active)

    def run(*answers, then_works=False):
        job, left = active.prepare_pull(number), list(answers)

        def is_due(_request):
            return bool(left) or not then_works, "the failures are over"

        def answer(_request):
            return left.pop(0) if left else answers[-1]

        with responses.RequestsMock() as api:
            api.add_callback("GET", re.compile(f"{github.url}/.*"), answer, "application/json", match=[is_due])
            api.add_passthru(github.url)
            return job.run(), waits, active.comments(number)

    return run


def refusal(status, message, **headers):
    return status, {name.replace("_", "-"): value for name, value in headers.items()}, f'{{"message": "{message}"}}'


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (refusal(403, "Resource not accessible by integration"), "`permissions:` with `pull-requests: write`"),
        (refusal(401, "Bad credentials"), "Check the input `github_token`"),
        (refusal(429, "API rate limit exceeded", retry_after="3000"), "once the rate limit has reset"),
    ],
)
def test_a_refusal_is_not_tried_again_changes_no_verdict_and_names_the_fix(judge, answer, message):
    job, waits, comments = judge(answer)
    assert (job.code, waits, comments) == (1, [], [])
    assert message in job.out


@pytest.mark.parametrize(
    ("answer", "expected_waits", "message"),
    [
        (refusal(429, "slow down", retry_after="47"), [47, 47], "once the rate limit has reset"),
        (refusal(502, "Bad gateway"), [0.5, 1], "GitHub answered 502"),
        (requests.ConnectionError(), [0.5, 1], "GitHub could not be reached"),
    ],
)
def test_a_lasting_fault_gets_three_tries_and_no_wait_after_the_last(judge, answer, expected_waits, message):
    job, waits, _ = judge(answer)
    assert (job.code, waits) == (1, 2 * expected_waits)  # for the comment, and for the name on its commit
    assert message in job.out


def test_a_passing_fault_costs_only_the_wait_that_github_asks_for(judge):
    job, waits, comments = judge(refusal(403, "secondary rate limit", retry_after="9"), then_works=True)
    assert (job.code, waits, len(comments), "::warning title" in job.out) == (1, [9], 1, False)
