"""Holds our requests, our fake GitHub and our reading of events against what GitHub publishes."""

import json
import re
import shutil
import subprocess
import tarfile

import jsonschema_rs
import pytest

from tests.ci.story import worse_pull
from tests.support.github import BOT
from tests.support.model import always_delivery, sorts

pytestmark = pytest.mark.real


def published(folder, package, path):
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    name = subprocess.run(
        ["npm", "pack", "--silent", package], cwd=folder, check=True, capture_output=True, text=True
    ).stdout
    with tarfile.open(folder / name.strip()) as archive:
        return json.load(archive.extractfile(f"package/{path}"))


def strict(schema, description, partial, depth=0):
    """As JSON Schema that allows no unknown field. A fake's reply may be `partial`."""
    if "$ref" in schema:
        return strict(
            description["components"]["schemas"][schema["$ref"].rpartition("/")[2]], description, partial, depth
        )
    made = {key: schema[key] for key in ("type", "enum", *(() if partial else ("required",))) if key in schema}
    if depth < 5 and "properties" in schema:
        made["properties"] = {k: strict(v, description, partial, depth + 1) for k, v in schema["properties"].items()}
        made["additionalProperties"] = False
    if "items" in schema:
        made["items"] = strict(schema["items"], description, partial, depth)
    if options := schema.get("oneOf") or schema.get("anyOf"):
        made["anyOf"] = [strict(option, description, partial, depth) for option in options]
    return {"anyOf": [made, {"type": "null"}]} if schema.get("nullable") else made


def test_every_exchange_with_the_fake_fits_the_openapi_description(tmp_path, active, github, model, app_key):
    description = published(tmp_path, "@octokit/openapi@24.0.0", "generated/api.github.com.json")
    number = worse_pull(active)
    active.on_pull(number)
    github.add_comment(number, active.report(number), BOT)
    active.say(number, "/refbot record")
    active.on_pull(number)
    for model.answer in (always_delivery, sorts):
        active.event("schedule")
    for model.version in ("tiny-2", "tiny-2", "tiny-3", "tiny-3"):
        active.event("workflow_dispatch", auto_merge="true")

    active.event("schedule", app_id="12", app_key=app_key)

    seen = set()
    ours = {id(request) for request in github.requests if request in github.bot_requests or "install" in request.path}
    for request, response in (pair for pair in github.exchanges if id(pair[0]) in ours and pair[0].path != "/graphql"):
        routes = [
            route for route in description["paths"] if re.fullmatch(re.sub(r"{\w+}", "[^/]+", route), request.path)
        ]
        route = min(routes, key=lambda route: route.count("{"))
        operation = description["paths"][route][request.method.lower()]
        seen.add(operation["operationId"])
        shared = description["components"]["parameters"]
        names = {shared.get(p.get("$ref", "").rpartition("/")[2], p)["name"] for p in operation.get("parameters", [])}
        assert request.query.keys() <= names, route
        answer = operation["responses"][str(response.status)]
        answer = description["components"]["responses"].get(answer.get("$ref", "").rpartition("/")[2], answer)
        for value, spec, partial in (
            (request.body, operation.get("requestBody"), False),
            (response.body, answer, True),
        ):
            if value:
                jsonschema_rs.validate(
                    strict(spec["content"]["application/json"]["schema"], description, partial), value
                )
    assert seen == {
        *(f"issues/{verb}" for verb in ("list-comments", "create-comment", "update-comment", "delete-comment")),
        *(f"issues/{verb}" for verb in ("list-for-repo", "create", "update")),
        *(f"pulls/{verb}" for verb in ("get", "list", "create", "update")),
        *("repos/get", "repos/get-collaborator-permission-level", "users/get-authenticated", "git/create-commit"),
        *("apps/get-repo-installation", "apps/create-installation-access-token"),
    }


def test_githubs_own_example_events_are_handled(tmp_path, active):
    examples = {
        e["name"]: e["examples"]
        for e in published(tmp_path, "@octokit/webhooks-examples@7.6.1", "api.github.com/index.json")
    }
    number = worse_pull(active)
    active.on_pull(number)
    ours = active.pull(number)

    def event(name, **wanted):
        payload = next(one for one in examples[name] if wanted.items() <= one.items())
        payload["repository"] |= {"default_branch": "main"}
        return payload

    opened = event("pull_request", action="opened")
    opened["pull_request"]["number"] = number
    for side in ("head", "base"):
        opened["pull_request"][side] |= {"ref": ours[side]["ref"], "sha": ours[side]["sha"]}
        opened["pull_request"][side]["repo"]["full_name"] = active.forge.name
    assert active.event("pull_request", opened, branch="worse").code == 1

    queued = event("merge_group")
    queued["merge_group"]["base_sha"] = ours["base"]["sha"]
    assert active.event("merge_group", queued, branch="worse").code == 1

    for name in ("push", "workflow_dispatch", "release"):
        assert active.event(name, event(name)).outputs["verdict"] == "unchanged"

    commented = event("issue_comment", action="created")
    commented["issue"]["number"], commented["comment"]["body"] = number, "/refbot record"
    active.event("issue_comment", commented)
    assert "Only people with write access" in active.comments(number)[-1]
