"""Turns the kernels into object code for a target. It runs on a PC, never on a device."""
