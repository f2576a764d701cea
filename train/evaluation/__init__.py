"""Every measure of accuracy. It needs no torch, so that `edge-bench` can use it too."""
