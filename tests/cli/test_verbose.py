"""The debug log."""

import pytest

KEY = "a-key-of-no-known-pattern"


@pytest.mark.parametrize(("flags", "env"), [(["--verbose"], {}), ([], {"RUNNER_DEBUG": "1"})])
def test_the_debug_log_shows_calls_and_git_commands_on_stderr_and_no_key(project, model, flags, env):
    project.set_target("api_key_env: MY_KEY")
    result = project.ok("run", "--json", *flags, env={"MY_KEY": KEY} | env)

    log = [line for line in result.err.splitlines() if line.startswith("debug ")]
    assert sum("POST" in line and ": 200 in " in line for line in log) == model.calls == 12
    assert any(": git rev-parse" in line for line in log)
    assert result.json["verdict"] == "no_reference"
    assert KEY in str(model.requests[0].headers)
    assert KEY not in result.out + result.err


def test_there_is_no_debug_log_unless_it_is_asked_for(project):
    assert "debug " not in project.ok("run", env={"RUNNER_DEBUG": ""}).err
