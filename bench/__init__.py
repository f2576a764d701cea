"""Latency, throughput, parity and peers, behind `edge-bench`."""
