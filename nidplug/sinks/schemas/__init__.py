"""An alert in each SIEM's terms."""
