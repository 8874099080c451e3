"""GE's benchmarks. Each peer is measured in the same run."""
