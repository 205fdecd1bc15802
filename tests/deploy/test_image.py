"""The image, as buildah builds it, run with a read-only root and as its own user."""

import filecmp
from dataclasses import replace

import pytest

from images import CERTIFICATES
from support import VERSION, CommandFailed


def test_a_releases_image_holds_the_archives_binary_and_notices(image, unpacked):
    assert filecmp.cmp(image.root / "usr/local/bin/mcp-pep", unpacked / "mcp-pep", shallow=False)
    assert (image.root / "usr/share/doc/mcp-pep/NOTICES.txt").is_file()
    assert (image.root / CERTIFICATES).is_file()


def test_without_an_archive_it_takes_the_binary_that_cargo_builds(builder):
    assert builder.build().run("mcp-pep", "--version") == f"mcp-pep {VERSION}\n"


def test_it_runs_as_a_user_who_owns_the_state_folder_and_cannot_write_the_root(image):
    assert "Uid:\t65532\t" in image.run("sh", "-c", 'while read -r l; do echo "$l"; done </proc/1/status')
    assert (image.root / "var/lib/mcp-pep").stat().st_uid == 65532
    with pytest.raises(CommandFailed, match="Read-only file system"):
        image.run("sh", "-c", ": >/var/lib/mcp-pep/file")


def test_it_runs_the_demo(image, tmp_path):
    tmp_path.chmod(0o1777)
    assert "pay 250000" in replace(image, mounts=[f"{tmp_path}:/tmp:rw"]).run("mcp-pep", "demo", "--once")
