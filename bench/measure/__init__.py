"""What `edge-bench` measures."""
