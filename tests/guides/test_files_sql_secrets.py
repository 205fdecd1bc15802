"""docs/guides/files-sql-secrets.md, with the real file and SQLite servers."""


def test_the_guide(guide, tmp_path):
    guide.substitute("/tmp/demo-", f"{tmp_path}/demo-")
    guide.run_until("7. Clean up")

    # The guide makes these claims without showing them.
    project = tmp_path / "demo-project"
    assert guide.sh(f"sqlite3 {tmp_path}/demo-data/shop.db 'SELECT count(*) FROM customers'") == "2\n"
    assert "078-05-1120" in (project / "customers.json").read_text()
    assert "No policy rule allows" in guide.sh(f"call files__read_file path={project}/.env")
    assert "only these arguments" in guide.sh(f"call files__read_text_file path={project}/main.py head=1")
    guide.run()
