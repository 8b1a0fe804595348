"""From a file or query to stored rows and labels."""
