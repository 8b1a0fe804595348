"""From a raw table to typed features, a target and column roles."""
