"""The score on unseen rows, how sure it is, and the rivals that stand beside it."""
