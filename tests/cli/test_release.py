"""A release runs from its prebuilt image, and the branch still builds."""

import subprocess

import yaml

from tests.support.project import ROOT, Project


def test_only_the_tagged_commit_names_the_image(tmp_path):
    project, action = Project(tmp_path), (ROOT / "action.yml").read_text()
    project.git("init", "-b", "main")
    project.git("config", "user.name", "Tester")
    project.git("config", "user.email", "tester@example.test")
    project.write({"action.yml": action})
    project.commit()
    for tag in ("v0.2.0", "v0.3.0"):
        image = f"registry.example.test/refbot@sha256:{tag[3] * 64}"
        subprocess.run([ROOT / ".ci/tag-release", tag, image], cwd=tmp_path, check=True)
        expected = yaml.safe_load(action) | {"runs": {"using": "docker", "image": f"docker://{image}"}}
        assert yaml.safe_load(project.git("show", f"{tag}:action.yml")) == expected
        assert project.git("rev-parse", "v0", f"{tag}^") == project.git("rev-parse", tag, "main")
    assert (project.git("branch", "--show-current"), project.read("action.yml")) == ("main", action)
