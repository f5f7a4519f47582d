"""The whole life of an app's suite, with private data in what it retrieves, its replies and its errors."""

import json
import re
import subprocess

from tests.providers.test_own_app import plain
from tests.support.actions import Repository
from tests.support.server import Response

EMAIL, PHONE, CARD = "jo.rivers@mailbox.example", "(415) 867-5309", "4012 8888 8888 1881"
PASSWORD, NOTE, INVENTED = "s3cr3t-Pa55", "prefers oat milk", "sam.hill@postbox.example"
PRIVATE = (EMAIL, "867-5309", "8675309", CARD, PASSWORD, INVENTED)
ENV = {"DATABASE_URL": f"postgres://shop:{PASSWORD}@db.example/shop", "CUSTOMER": f"{EMAIL}, {PHONE}, {CARD}"}
APP = """\
customer, database = os.environ["CUSTOMER"], os.environ["DATABASE_URL"]
note = " ".join(["prefers", "oat", "milk"])
system = open("prompt.md").read() + f"\\nCustomer of {case['message']}: {customer}, {note}. From {database}"
turns = [{"role": "system", "content": system}, {"role": "user", "content": case["message"]}]
answer = json.loads(text(post("/chat/completions", model="tiny", messages=turns)))
if "crash" in system:
    sys.exit(f"Could not reach {customer} through {database}")
answer["matches"] = answer["to"] in customer and answer["call"][-7:] in customer.replace("-", "")
print(json.dumps(answer | {"database": database, "customer": customer}))
"""


def echoes(text):
    if "refuse" in text:
        return Response({"error": {"message": f"Bad request: {text}"}}, 400)
    label = "delivery" if "is delivery" in text else re.findall(r"about a (\w+)", text)[-1]
    return json.dumps(
        {"label": label, "to": EMAIL, "call": "+14158675309", "card": CARD, "cc": INVENTED, "p": PASSWORD}
    )


def everything_in_git(forge, folder):
    subprocess.run(["git", "clone", "-q", "--mirror", forge.git_url, folder], check=True)
    listing = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(listing, cwd=folder, capture_output=True, check=True).stdout.decode(errors="replace")


def nothing_private_leaves(project, model, forge, monkeypatch):
    for name, value in ENV.items():
        monkeypatch.setenv(name, value)
    model.answer = echoes
    plain(project, APP, size=(2, 1))
    project.write({"prompt.md": "Sort the message."})
    project.append("refbot.yml", "watch: [prompt.md]\npromotion: {min_runs: 3}\n")
    project.edit("refbot.yml", "checks:\n", "checks:\n  - {name: same, type: equals, path: $.matches, value: 'true'}\n")
    project.commit()
    repo = Repository(project, forge)
    jobs = [repo.event("schedule")]
    (promotion,) = repo.promotions()
    assert re.search(r"same +1\.00", promotion["body"])
    jobs.append(repo.on_pull(promotion["number"], live="never"))
    repo.merge(promotion["number"])

    repo.branch("edit")
    project.write({"prompt.md": "All is delivery."})
    number, shown = repo.open_pull(), []
    jobs.append(repo.on_pull(number))
    report = jobs[-1].workspace.read(jobs[-1].outputs["html_report"])
    assert (EMAIL in report, PASSWORD in report) == (True, False)
    for prompt, options in (("Now crash.", {}), ("Now refuse.", {}), ("Not recorded.", {"live": "never"})):
        shown += repo.comments(number)
        project.write({"prompt.md": prompt})
        repo.push()
        jobs.append(repo.on_pull(number, **options))
    jobs.append(repo.say(number, "/refbot record"))
    assert [job.code for job in jobs] == [0, 0, 1, 2, 2, 2, 0]

    stored = everything_in_git(forge, project.folder.parent / "mirror")
    shown += [promotion["body"], *repo.comments(number), *(job.out + job.err + job.summary for job in jobs)]
    shown += [job.workspace.read(job.outputs["json_report"]) for job in jobs[:-1]]
    assert [one for one in (*PRIVATE, NOTE) if one in stored] == []
    assert [one for one in PRIVATE if one in "".join(shown)] == []
    assert "person1@example.com" in stored
