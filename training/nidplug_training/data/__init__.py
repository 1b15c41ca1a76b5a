"""From labelled logs to examples."""
