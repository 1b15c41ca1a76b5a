"""From a history to what a hunter reads: ranked incidents and hosts, and all that is known of one."""
