"""Parts that know nothing of intrusions."""
