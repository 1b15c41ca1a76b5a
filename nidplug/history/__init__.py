"""What the site's hosts have done, by the hour, on disk."""
