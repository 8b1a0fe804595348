"""Many fits of one model at once, wherever that gives the same models as real fits."""
