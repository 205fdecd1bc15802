"""One hostile caller beside an honest one, while a server is down and nobody reads the log."""
