"""Runs a guide from its Markdown. See tests/guides/README.md."""
