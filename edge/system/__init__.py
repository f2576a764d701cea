"""What any program needs of its system: whole files, signals and messages."""
