"""Why a score fell."""
