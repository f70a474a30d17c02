"""One typed table, from any array or frame."""
