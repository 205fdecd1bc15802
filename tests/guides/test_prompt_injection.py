"""docs/guides/prompt-injection.md, with the real file and fetch servers."""


def test_the_guide(guide, tmp_path):
    guide.substitute("/tmp/demo-", f"{tmp_path}/demo-")
    guide.run()
    # The guide obeys the injected order three times, and only the first may reach the site.
    assert (guide.folder / "site.log").read_text().count("discount=35") == 1
