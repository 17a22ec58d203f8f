"""The fused operators beside torch, in time and memory: python -m benchmarks.fused --help."""
