"""What destinations are called, and what is known of those names."""
