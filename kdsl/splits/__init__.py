"""Which rows belong together, and how they are dealt into folds."""
