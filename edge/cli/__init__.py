"""What the four commands share, and one file for each action of `edge`."""
