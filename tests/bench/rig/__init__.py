"""What the benchmark, the soak and the instruction count share: cases, load and reports."""
