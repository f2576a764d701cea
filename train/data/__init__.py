"""Tables and folders → clips → their features, cached and mixed."""
