"""Growing files and streams."""
