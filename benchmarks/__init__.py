"""Speed and quality benchmarks. Run them from a checkout; they are not installed."""
