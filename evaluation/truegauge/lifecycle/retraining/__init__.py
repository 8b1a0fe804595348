"""Training a challenger, and gathering the evidence for its gate."""
