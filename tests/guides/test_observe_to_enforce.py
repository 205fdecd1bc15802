"""docs/guides/observe-to-enforce.md, with the real file server."""


def test_the_guide(guide, tmp_path):
    guide.substitute("/tmp/demo-", f"{tmp_path}/demo-")
    guide.run_until("8. Clean up")
    handbook = tmp_path / "demo-share/handbook"
    # The first mistake was only observed, and the second was refused.
    assert (handbook / "shipping.md").read_text() == "Oops"
    assert (handbook / "refunds.md").read_text() == "Refunds take five days.\n"
    guide.run()
