"""`report.html`: one page, for a reader who has never heard of kdsl."""
