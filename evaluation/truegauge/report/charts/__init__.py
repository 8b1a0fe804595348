"""What each chart shows, and the two ways to draw it."""
