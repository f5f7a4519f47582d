"""As much of GitHub's REST API as refbot uses. A test against GitHub's OpenAPI description keeps it honest."""

import re
import threading
from datetime import UTC, datetime
from urllib.parse import urlencode

from tests.support.actions import Forge
from tests.support.project import git
from tests.support.server import Response, Server

NAME = "acme/shop"
JOB_TOKEN = "job-token-0123456789"
BOT = "github-actions[bot]"
APP = "acme-refbot[bot]"
BOT_EMAIL = f"41898282+{BOT}@users.noreply.github.com"
FORBIDDEN = Response({"message": "Resource not accessible by integration"}, 403)


def _now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


class FakeGitHub(Server):
    """A person's token is their login. The repository itself is a bare one on disk."""

    def __init__(self, folder):
        super().__init__()
        self.bare = folder / f"{NAME}.git"
        git(folder.parent, "init", "-q", "--bare", "--template=", "-b", "main", str(self.bare))
        with (self.bare / "config").open("a") as config:
            config.write("[uploadpack]\nallowFilter = true\nallowAnySHA1InWant = true\n[receive]\nautogc = false\n")
        self.forge = Forge(folder.as_uri(), self.url, NAME, JOB_TOKEN, "maintainer")
        self.threads, self.comments, self.exchanges = {}, {}, []
        self.app_tokens, self.app_tokens_expire = [], "2999-01-01T00:00:00Z"
        self.permissions = {"maintainer": "write"}
        self.interfere = lambda request, carry_out: carry_out()
        self._lock = threading.Lock()

    @property
    def bot_requests(self):
        return [request for request in self.requests if JOB_TOKEN in request.headers.get("authorization", "")]

    def respond(self, request):
        token = request.headers.get("authorization", "").rpartition(" ")[2]

        login = ({JOB_TOKEN: BOT} | dict.fromkeys(self.app_tokens, APP)).get(token, token)

        def carry_out():
            with self._lock:
                response = self._route(request, {"login": login})
            self.exchanges.append((request, response))
            return response

        return self.interfere(request, carry_out) if token == JOB_TOKEN else carry_out()

    def _route(self, request, user):
        parts = [int(p) if p.isdigit() else p for p in request.path.removeprefix(f"/repos/{NAME}").split("/")[1:]]
        body = request.body
        match request.method, *parts:
            case "GET", "user":
                return FORBIDDEN if user["login"] in (BOT, APP) else Response(user | {"id": 7})
            case ("GET",):
                return Response({"full_name": NAME, "default_branch": "main", "allow_squash_merge": True})
            case "POST", "graphql":
                return Response({"data": {"enablePullRequestAutoMerge": {"clientMutationId": None}}})
            case "GET", "installation":
                return Response({"id": 5})
            case "POST", "app", "installations", 5, "access_tokens":
                self.app_tokens.append(f"app-token-{len(self.app_tokens):010}")
                return Response({"token": self.app_tokens[-1], "expires_at": self.app_tokens_expire}, 201)
            case "POST", "git", "commits":
                return Response({"sha": self._signed_commit(body)}, 201)
            case "GET", "collaborators", login, "permission":
                return Response({"permission": self.permissions.get(login, "read")})
            case "GET", "issues", int(number), "comments":
                return self._page(request, [c for c in self.comments.values() if c["issue_url"].endswith(f"/{number}")])
            case "POST", "issues", int(number), "comments":
                return Response(self.add_comment(number, body["body"], user["login"]), 201)
            case "PATCH", "issues", "comments", int(number):
                self.comments[number].update(body)
                return Response(self.comments[number])
            case "DELETE", "issues", "comments", int(number):
                del self.comments[number]
                return Response("", 204)
            case "GET", "issues" | "pulls" as kind:
                found = [self._as(kind, t) for t in self.threads.values() if kind == "issues" or "head" in t]
                state, head = request.query.get("state", "open"), request.query.get("head", "").partition(":")[2]
                return self._page(
                    request,
                    [t for t in found if state in ("all", t["state"]) and (not head or t["head"]["ref"] == head)],
                )
            case "POST", "issues" | "pulls" as kind:
                return self._open(kind, body, user)
            case "GET" | "PATCH", "issues" | "pulls" as kind, int(number):
                self.threads[number].update(body, **({"closed_at": _now()} if body.get("state") == "closed" else {}))
                return Response(self._as(kind, self.threads[number]))
        return Response({"message": "Not Found"}, 404)

    def _signed_commit(self, body):
        parents = [f"parent {parent}" for parent in body["parents"]]
        when = f"{int(datetime.now(UTC).timestamp())} +0000"
        people = [f"author {BOT} <{BOT_EMAIL}> {when}", f"committer GitHub <noreply@github.com> {when}"]
        lines = [f"tree {body['tree']}", *parents, *people, "gpgsig by the fake", "", body["message"]]
        git(self.bare, "cat-file", "-e", body["tree"])
        (self.bare / "draft").write_text("\n".join(lines))
        return git(self.bare, "hash-object", "-t", "commit", "-w", "draft")

    def refuse_pushes(self, condition, message):
        """Add a rule for branches. `condition` is a shell command that can read $old, $new and $ref."""
        hook = self.bare / "hooks/pre-receive"
        hook.parent.mkdir(exist_ok=True)
        rule = f'case $ref in refs/heads/refbot*) if {condition}; then echo "{message}"; exit 1; fi;; esac'
        hook.write_text(f"#!/bin/sh\nread old new ref\n{rule}\n")
        hook.chmod(0o755)

    def add_comment(self, number, body, login):
        key = max(self.comments, default=1000) + 1
        self.comments[key] = {"id": key, "body": body, "user": {"login": login}, "created_at": _now()}
        self.comments[key]["issue_url"] = f"{self.url}/repos/{NAME}/issues/{number}"
        return self.comments[key]

    def _open(self, kind, body, user):
        if "head" in body and any(
            t.get("head") == body["head"] and t["state"] == "open" for t in self.threads.values()
        ):
            return Response({"message": "Validation Failed"}, 422)
        number = len(self.threads) + 1
        about = {
            "number": number,
            "state": "open",
            "user": user,
            "body": None,
            "closed_at": None,
            "node_id": f"N{number}",
        }
        self.threads[number] = about | body | {"html_url": f"{self.url}/{NAME}/{kind}/{number}"}
        return Response(self._as(kind, self.threads[number]), 201)

    def _as(self, kind, thread):
        common = {key: value for key, value in thread.items() if key not in ("head", "base")}
        if kind == "issues":
            return common | ({"pull_request": {"html_url": thread["html_url"]}} if "head" in thread else {})
        owner, _, branch = thread["head"].rpartition(":")
        home = re.sub("^[^/]+", owner, NAME) if owner else NAME
        sides = {"head": (branch, home), "base": (thread["base"], NAME)}
        return common | {
            side: {
                "ref": ref,
                "sha": git(self.bare, "rev-parse", "--verify", "-q", ref, check=False),
                "repo": {"full_name": name},
            }
            for side, (ref, name) in sides.items()
        }

    def _page(self, request, items):
        size, page = min(100, int(request.query.get("per_page", 30))), int(request.query.get("page", 1))
        following = f'<{self.url}{request.path}?{urlencode(request.query | {"page": page + 1})}>; rel="next"'
        return Response(
            items[(page - 1) * size : page * size], headers={"link": following} if len(items) > page * size else {}
        )
