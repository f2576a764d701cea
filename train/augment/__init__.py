"""Ways to make more audio: the methods of Kim et al., degradation and synthesised sound."""
