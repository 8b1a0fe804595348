"""Which rows get a label, where that depends on what was predicted for them."""
