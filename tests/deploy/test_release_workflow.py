"""Runs the example workflow's steps, with `./dev` and `gh` replaced by scripts that echo."""

import os
import subprocess
from fnmatch import fnmatch

import pytest
import yaml

from tests.support.daemon import PROJECT

WORKFLOW = yaml.load((PROJECT / "deploy/release-workflow.yml").read_text(), yaml.BaseLoader)
STEPS = {step.get("name"): step for step in WORKFLOW["jobs"]["publish"]["steps"]}


def run_step(name, folder, **variables):
    for program in ("dev", "gh", "git"):
        (folder / program).write_text('#!/bin/sh\necho "$@"\n')
        (folder / program).chmod(0o755)
    variables |= {"PATH": f"{folder}:{os.environ['PATH']}", "GITHUB_ENV": "variables"}
    command = ["bash", "-ec", STEPS[name]["run"]]
    return subprocess.check_output(command, cwd=folder, env=variables, text=True).strip()


@pytest.mark.parametrize(
    ("tag", "version", "prerelease"),
    [
        ("daemon-v1.2.3", "1.2.3", "false"),
        ("daemon-v1.2.3-very.1", "1.2.3-very.1", "true"),
        ("daemon-staging-v1.2.3", "1.2.3", "true"),
    ],
)
def test_a_tag_publishes_a_release_or_a_candidate(tmp_path, tag, version, prerelease):
    assert any(fnmatch(tag, pattern) for pattern in WORKFLOW["on"]["push"]["tags"])
    build = run_step("Build", tmp_path, GITHUB_REF_NAME=tag, MIN_SUPPORTED="")
    assert build == f"robotctl release build --version {version} --arch aarch64"
    assert f"--prerelease={prerelease}" in run_step("Publish", tmp_path, GITHUB_REF_NAME=tag)


def test_a_repository_variable_sets_the_minimum_version(tmp_path):
    assert STEPS["Build"]["env"]["MIN_SUPPORTED"] == "${{ vars.MIN_SUPPORTED }}"
    build = run_step("Build", tmp_path, GITHUB_REF_NAME="daemon-v1.2.3", MIN_SUPPORTED="1.1.0")
    assert build.endswith("--min-supported 1.1.0")
