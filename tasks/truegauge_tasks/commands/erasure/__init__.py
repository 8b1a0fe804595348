"""`forget`: which rows are meant, and each place that keeps or quotes them."""
