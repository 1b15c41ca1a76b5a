"""The ways in for flows."""
