"""The gate holds while the base branch has moved past its reference."""

import os

from tests.support.project import WORSE


def lands(project):
    project.commit()
    project.git("branch", "-f", "main")


def test_what_was_added_since_the_promotion_cannot_be_removed_without_a_reason(guarded, model):
    guarded.edit("refbot.yml", "contracts:\n", "contracts:\n  - {name: short, type: length, max: 99}\n")
    lands(guarded)
    guarded.drop_lines("refbot.yml", "  - {name: short")
    assert guarded.gate().findings() == {"weaker"}
    calls = model.calls
    guarded.ok("promote", "--base", "main", "--accept", "it was too strict")
    assert (guarded.gate().code, model.calls) == (0, calls)


def test_a_column_that_nothing_reads_edits_no_case(guarded):
    guarded.edit("cases.csv", "suspended\n", "owner\n")
    guarded.edit("cases.csv", ",\n", ",support\n")
    assert guarded.ok("status", "--json").target["candidate"] is None
    lands(guarded)
    guarded.worsen()
    assert guarded.recorded_gate().findings() == {"worse"}


def test_renaming_a_tenant_is_a_loss_after_its_suite_file_was_renamed(guarded):
    guarded.git("mv", "refbot.yml", "triage.yml")
    flags = ("--base", "main", "--suite", "triage.yml", "--json")
    guarded.ok("check", *flags)
    lands(guarded)
    guarded.append("triage.yml", "tenant: other\n")
    assert guarded.refbot("check", *flags).findings() == {"weaker"}


def test_renaming_another_steps_suite_file_is_no_loss(guarded):
    guarded.write({"other.yml": guarded.read("refbot.yml").replace("name: triage", "name: other")})
    lands(guarded)
    guarded.git("mv", "refbot.yml", "triage.yml")
    guarded.ok("check", "--base", "main", "--suite", "other.yml")


def improves(project):
    """Promotes a worse prompt with a reason, and then the good one again."""
    for old, new in (("Money back is a refund.", WORSE), (WORSE, "Think.")):
        project.edit("prompt.md", old, new)
        project.refbot("run", "--runs", 7)
        project.ok("promote", *["--accept", "for a while"] * (new == WORSE))
        lands(project)


def test_a_revert_does_not_bring_back_an_old_acceptance(guarded):
    improves(guarded)
    guarded.git("revert", "--no-edit", "HEAD")
    assert guarded.recorded_gate().findings() == {"worse"}


def test_a_branch_from_before_an_improvement_is_not_asked_for_second_looks(guarded):
    improves(guarded)
    guarded.git("switch", "-c", "behind", "HEAD~1")
    assert guarded.gate().code == 0


def test_a_file_of_git_lfs_without_its_program_stops_nothing(guarded):
    guarded.write({".gitattributes": "*.bin filter=lfs\n", "weights.bin": "0"})
    lands(guarded)
    guarded.git("config", "filter.lfs.process", "no-such-program")
    guarded.git("config", "filter.lfs.required", "true")
    os.utime(guarded.folder / "weights.bin", (1, 1))
    guarded.ok("report")
    assert "with edits" not in guarded.read("refbot-report.html")
    guarded.append("refbot.yml", "# A comment\n")
    guarded.ok("report")
    assert "with edits" in guarded.read("refbot-report.html")
