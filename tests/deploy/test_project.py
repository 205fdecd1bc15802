"""The image's build context, versions, the workflows, and the dependencies' licences."""

import re
import shutil

from support import DEPLOY, PACKAGE, VERSION, run
from testkit.paths import ROOT

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


def test_the_dockerfile_copies_what_the_build_reads(tmp_path):
    for line in re.findall(r"(?m)^COPY (?!--from)(.*)", DOCKERFILE):
        *patterns, destination = line.split()
        (tmp_path / destination).mkdir(exist_ok=True)
        for source in (path for pattern in patterns for path in ROOT.glob(pattern)):
            if source.is_dir():
                shutil.copytree(source, tmp_path / destination, symlinks=True, dirs_exist_ok=True)
            else:
                shutil.copy(source, tmp_path / destination)
    run("cargo", "tree", "--frozen", "--workspace", "--manifest-path", tmp_path / "Cargo.toml")
    included = [
        file.parent / name
        for file in tmp_path.glob("**/src/**/*.rs")
        for name in re.findall(r'include_(?:str|bytes)!\("(.*?)"', file.read_text())
    ]
    assert included
    assert [file for file in included if not file.exists()] == []


def test_versions_follow_the_workspace():
    assert f"/rust:{PACKAGE['rust-version']}-" in DOCKERFILE
    for workflow in (ROOT / ".github/workflows").iterdir():
        assert f'TOOLCHAIN: "{PACKAGE["rust-version"]}"' in workflow.read_text()
    assert f"\n## {VERSION}\n" in (ROOT / "CHANGELOG.md").read_text()
    files = [file for file in DEPLOY.rglob("*") if file.is_file()]
    files += [ROOT / "docs/deploy.md", ROOT / "docs/guides/kubernetes.md"]
    text = "".join(file.read_text() for file in files)
    named = re.findall(r"(?m)(?:mcp-pep(?:-demo)?[:-]|^version: |^appVersion: )(\d+\.\d+\.\d+)", text)
    assert set(named) == {VERSION}


def test_the_workflows_pass_their_linter():
    run("actionlint")


def test_licences_are_permissive_and_there_is_one_tls_stack():
    run("cargo-deny", "--frozen", "check", "licenses", "bans", "sources")
