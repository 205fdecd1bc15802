"""release/archive, with the binary under test in place of a guided build."""

import csv
import re
import shutil
import subprocess
import tarfile

import pytest

from support import VERSION, CommandFailed, copy_libraries, run
from testkit.paths import BINARY, ROOT
from testkit.ports import free_ports

SCRIPT = ROOT / "release/archive"
IS_STATIC = "INTERP" not in run("readelf", "--program-headers", BINARY)


@pytest.fixture(scope="module")
def dependencies(unpacked):
    with (unpacked / "licenses/dependencies.tsv").open() as table:
        return list(csv.DictReader(table, delimiter="\t"))


def test_the_archive_has_these_files_for_every_user_to_read(archive, unpacked):
    with tarfile.open(archive) as tar:
        files = {each.name.removeprefix(f"{unpacked.name}/"): each.mode for each in tar if each.isfile()}
    assert files == {
        "mcp-pep": 0o755,
        "completions/_mcp-pep": 0o644,
        "completions/mcp-pep.bash": 0o644,
        "completions/mcp-pep.fish": 0o644,
        "licenses/LICENSE": 0o644,
        "licenses/NOTICES.txt": 0o644,
        "licenses/dependencies.tsv": 0o644,
        "licenses/rust-std.html": 0o644,
        "systemd/gateway.yaml": 0o644,
        "systemd/mcp-pep.service": 0o644,
    }


def test_the_manuals_commands_check_and_install_it(archive, tmp_path):
    manual = (ROOT / "docs/deploy.md").read_text()
    commands = re.search(r"(?s)## Install from an archive\n.*?```sh\n(.*?)```", manual)[1]
    shutil.copytree(archive.parent, tmp_path, dirs_exist_ok=True)
    (tmp_path / "local/bin").mkdir(parents=True)
    commands = commands.replace("sudo ", "").replace("/usr/local", str(tmp_path / "local"))
    subprocess.run(["bash", "-ec", commands], cwd=tmp_path, check=True)

    assert run(tmp_path / "local/bin/mcp-pep", "--version") == f"mcp-pep {VERSION}\n"
    completions = tmp_path / "local/share/bash-completion/completions/mcp-pep"
    script = (
        f'. {completions}; COMP_WORDS=(mcp-pep dem) COMP_CWORD=1; _mcp__pep mcp-pep dem; echo "$COMPREPLY"'
    )
    assert run("bash", "-c", script) == "demo\n"


def test_the_binary_runs_the_demo_in_an_empty_root(unpacked, tmp_path):
    """A debug build also gets its shared libraries. There is no /tmp, /etc, /proc or /dev."""
    shutil.copy(unpacked / "mcp-pep", tmp_path)
    copy_libraries(BINARY, tmp_path)
    command = [shutil.which("chroot"), tmp_path, "/mcp-pep", "demo", "--once"]
    demo = subprocess.run(command, env={}, capture_output=True, text=True, check=True)
    assert "pay 250000" in demo.stdout
    # A task in the background can panic while the demo passes.
    assert "panicked" not in demo.stderr


@pytest.mark.skipif(not IS_STATIC, reason="a dynamic binary uses the machine's own glibc and its modules")
def test_a_static_binary_loads_none_of_the_machines_name_services(unpacked, tmp_path):
    """Another glibc's module would crash it. If it obeyed this nsswitch.conf, it would not find the name."""
    shutil.copy(unpacked / "mcp-pep", tmp_path)
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/nsswitch.conf").write_text("hosts: myhostname\n")
    (tmp_path / "etc/hosts").write_text("127.0.0.1 gateway.test\n")
    (port,) = free_ports(1)
    with pytest.raises(CommandFailed, match="Connection refused"):
        run("chroot", tmp_path, "/mcp-pep", "status", f"--admin=http://gateway.test:{port}")


def test_the_list_has_what_is_linked_in_and_nothing_that_only_builds_or_tests(dependencies):
    names = {each["name"] for each in dependencies}
    assert {"tokio", "rustls", "AWS-LC", "SQLite", "mimalloc (C)", "glibc", "libgcc"} <= names
    assert not {"cc", "serde_derive", "proptest", "mcp-pep"} & names
    for each in dependencies:
        assert re.match(r"\d+\.\d+", each["version"]) and each["license"], each


def test_each_dependency_has_a_notice(unpacked, dependencies):
    notices = (unpacked / "licenses/NOTICES.txt").read_text()
    lines = set(notices.splitlines())
    assert [each for each in dependencies if f"{each['name']} {each['version']}" not in lines] == []
    for text in ("GNU LESSER GENERAL PUBLIC LICENSE", "GCC RUNTIME LIBRARY EXCEPTION", "Daan Leijen"):
        assert text in notices
    assert "<copyright holders>" not in notices


def test_it_refuses_another_version(tmp_path):
    with pytest.raises(CommandFailed, match=f"Cargo.toml has the version {VERSION}, not 99.0.0"):
        run(SCRIPT, "--binary", BINARY, "--out", tmp_path, "99.0.0")
    assert list(tmp_path.iterdir()) == []


def test_it_refuses_a_binary_of_another_version(tmp_path):
    binary = tmp_path / "old"
    binary.write_text("#!/bin/sh\necho mcp-pep 0.0.1\n")
    with pytest.raises(CommandFailed, match=f"is mcp-pep 0.0.1, not mcp-pep {VERSION}"):
        run(SCRIPT, "--binary", binary, "--out", tmp_path, VERSION)
    assert list(tmp_path.iterdir()) == [binary]
