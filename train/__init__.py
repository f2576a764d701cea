"""Data sets, augmentation, networks, fitting and evaluation, behind `edge-train`."""
