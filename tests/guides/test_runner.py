"""The runner fails wherever a guide and the truth differ. In these pages, ~~~ is the fence."""

from contextlib import closing, suppress
from pathlib import Path

import pytest

from runner.guide import Guide
from runner.output import matches
from testkit.errors import Fault


def follow(folder, markdown):
    page = folder / "page.md"
    page.write_text(markdown)
    with closing(Guide(page, folder)) as guide:
        guide.run()
        return guide


def test_blocks_share_a_shell_and_its_files(tmp_path):
    page = """
~~~sh
mkdir sub && cd sub
WORD=kept
~~~
Save a.txt:
~~~text write=a.txt
one
two
~~~
Add to a.txt:
~~~text append=a.txt
three
~~~
Change a.txt:
~~~diff edit=a.txt
 one
-two
+2
~~~
~~~sh exit=3
echo "$WORD" && cat a.txt
(exit 3)
~~~
"""
    assert follow(tmp_path, page).output == "kept\none\n2\nthree\n"


@pytest.mark.parametrize(
    ("page", "told"),
    [
        ("~~~sh\nfalse\ntrue\n~~~", "status was 1"),
        ("~~~sh\nfalse && true\n~~~", "status was 1"),
        ("~~~sh exit=1\ntrue\n~~~", "status was 0"),
        ("~~~sh\nexit\n~~~", "ended the shell"),
        ("~~~sh\necho one\n~~~\n~~~text\ntwo\n~~~", "not what was printed"),
        ("~~~text\none\n~~~", "follows no `sh` block"),
        ("~~~yaml\nrules: []\n~~~", "no test runs"),
        ("~~~bash\ntrue\n~~~", "no test runs"),
        ("~~~sh skip\ntrue\n~~~", "no test runs"),
        ("~~~json by-test\n{}\n~~~", "must `take"),
        ("~~~yaml write=a.yaml\n~~~", "does not name a.yaml"),
        ("~~~sh\necho x >a\n~~~\na\n~~~text shows=a\ny\n~~~", "the file is"),
        ("~~~sh\necho x >a\n~~~\na\n~~~diff edit=a\n-y\n~~~", "0 times"),
        ("~~~sh\nnpx -y mcp-remote@0.0.1\n~~~", "but the tests have"),
        ("~~~sh\nuvx mcp-server-git@0.0.1\n~~~", "no file in"),
    ],
)
def test_a_wrong_page_fails(tmp_path, page, told):
    with pytest.raises(Fault, match=told):
        follow(tmp_path, page)


@pytest.mark.parametrize(
    "waiting",
    [
        "~~~sh log=finished\nwork >work.log &\n~~~",
        "~~~sh until='test -e made'\nwork &\n~~~",
        "~~~sh\nwork &\n~~~\n~~~sh retry\nls made\n~~~",
    ],
)
def test_it_waits_for_a_background_job(tmp_path, waiting):
    slow_job = "~~~sh\nwork() { sleep 0.2; touch made; echo finished; }\n~~~"
    assert follow(tmp_path, f"{slow_job}\n{waiting}\n~~~sh\nls made\n~~~").output == "made\n"


def test_a_job_in_another_process_group_is_ended(tmp_path):
    pid = follow(tmp_path, "~~~sh\nset -m\nsleep 600 &\necho $!\n~~~").output.strip()
    command_line = Path(f"/proc/{int(pid)}/cmdline")
    # A process that has ended has no command line, even before it is collected.
    with suppress(FileNotFoundError, ProcessLookupError):
        assert not command_line.read_text()


@pytest.mark.parametrize(
    ("shown", "real", "is_match"),
    [
        ("at 2027-01-04T09:00:00Z  ok", "at 2030-12-31T23:59:59.123Z ok", True),
        ("call d61de6bdaf9e973cab63eace", "call 0123456789abcdef01234567", True),
        ("call d61de6bdaf9e973cab63eace", "call none", False),
        ("took ... ms", "took 12 ms", True),
        ("a ... d", "a b\nc d", False),
        ("a\n...\nd", "a\nb\nc\nd", True),
        ("a", "a\nb", False),
        ("3 calls", "4 calls", False),
    ],
)
def test_only_ids_times_and_ellipses_may_differ(shown, real, is_match):
    assert matches(shown, real) == is_match
