"""Stand-ins for the providers' lists of models, and the story that runs on a fake GitHub and on a real forge."""

from datetime import UTC, datetime, timedelta

from tests.support.actions import Repository
from tests.support.model import always_delivery
from tests.support.server import Response


def in_days(days):
    return (datetime.now(UTC) + timedelta(days=days)).date().isoformat()


def listing(entries, aliases=None):
    """Serves the entries two to a page, and each by its id or an alias."""

    def respond(request):
        name = request.path.rpartition("/models")[2].strip("/")
        ids = [entry["id"] for entry in entries]
        if name:
            name = (aliases or {}).get(name, name)
            return Response(entries[ids.index(name)]) if name in ids else Response({"error": "Not found"}, 404)
        start = ids.index(request.query["after_id"]) + 1 if "after_id" in request.query else 0
        page = entries[start : start + 2]
        return Response({"data": page, "has_more": start + 2 < len(ids), "last_id": page[-1]["id"]})

    return respond


def openai_list(days=20):
    return listing([{"id": "tiny", "shutdown_date": in_days(days)}, {"id": "next", "shutdown_date": None}, {"id": "x"}])


def anthropic_list():
    def entry(name, line, created, lifecycle="active", retires=None):
        return {
            "id": name,
            "line": line,
            "created_at": f"{created}T00:00:00Z",
            "lifecycle": lifecycle,
            "retires_at": retires,
        }

    return listing(
        [
            entry("large-3", "opus", "2026-12-01"),
            entry("older", "haiku", "2026-01-01"),
            entry("tiny-20250101", "haiku", "2025-01-01", "deprecated", f"{in_days(20)}T00:00:00Z"),
            entry("closing", "haiku", "2026-11-01", "deprecated"),
            entry("next", "haiku", "2026-10-01"),
        ],
        {"tiny": "tiny-20250101"},
    )


def moves(repo, state="open"):
    return [pull for pull in repo.api("GET", f"/pulls?state={state}") if pull["title"].startswith("Move")]


def a_retiring_model_gets_one_pull_request(project, model, forge, provider):
    project.edit("refbot.yml", "provider: openai", f"provider: {provider}")
    if provider == "openai":
        project.set_target("successors: [bad, next]")
    project.promoted(3)
    project.commit()
    repo, before = Repository(project, forge), project.read("refbot.yml")
    model.listing = lambda _: Response({"error": "down"}, 503)
    assert ("::warning" in repo.event("schedule").out, moves(repo)) == (False, [])

    model.listing, model.by_model = (
        openai_list() if provider == "openai" else anthropic_list(),
        {"bad": always_delivery},
    )
    repo.event("schedule")
    (pull,) = moves(repo)
    assert f"The model `tiny` retires on {in_days(20)}" in pull["body"]
    assert "| `next` | passes | 1.00 | 0 | 0 |" in pull["body"]
    assert ("| `bad` | blocked | 0.67 | 0 | 4 |" in pull["body"]) == (provider == "openai")
    assert project.git("diff", "--name-only", "main", repo.tip(pull["head"]["ref"])) == "refbot.yml"
    after = project.git("show", f"{repo.tip(pull['head']['ref'])}:refbot.yml")
    assert after == before.replace("model: tiny", "model: next").strip()
    assert f"retires on {in_days(20)}" in repo.ledger("README.md")

    model.requests.clear()
    assert (repo.on_pull(pull["number"]).code, model.calls) == (0, 0)
    repo.event("schedule")
    assert ({request.body["model"] for request in model.requests}, len(moves(repo, "all"))) == ({"tiny"}, 1)
