"""Freshet's benchmarks. `bench/run` runs them, and docs/performance.md describes them."""
