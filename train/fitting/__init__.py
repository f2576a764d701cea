"""Architectures, their torch networks, and the loop that fits them."""
