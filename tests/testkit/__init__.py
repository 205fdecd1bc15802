"""What the Python suites share. It may import only the standard library and `cryptography`."""
