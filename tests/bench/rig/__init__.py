"""What the benchmark, the soak and the other guards share: processes, traffic and reports."""
