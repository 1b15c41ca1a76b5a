##! Sends a row now and then for each long TCP connection, so that a control
##! session or an upload is judged while it runs.

@load ./link

module Nidplug;

function export_interim(watched: table[string] of conn_id, uid: string): interval
	{
	if ( ! exporting || ! connection_exists(watched[uid]) )
		return 0sec;

	local c = lookup_connection(watched[uid]);

	# One that has been silent since the last look has nothing new to show.
	if ( ! c?$conn || ! c$orig?$num_pkts || network_time() - c$start_time - c$duration > interim_interval )
		return interim_interval;

	# A copy, since conn.log must stay as it would be without this package.
	local i = copy(c$conn);
	i$duration = c$duration;
	i$conn_state = "S" in c$history ? "S1" : "OTH";
	i$history = c$history;
	i$orig_bytes = c$orig$size;
	i$resp_bytes = c$resp$size;
	i$orig_pkts = c$orig$num_pkts;
	i$resp_pkts = c$resp$num_pkts;
	i$orig_ip_bytes = c$orig$num_bytes_ip;
	i$resp_ip_bytes = c$resp$num_bytes_ip;

	if ( |c$service| > 0 )
		i$service = to_lower(join_string_set(c$service, ","));

	++pending_interim;
	export_line(pending, row(c, i, T), flow_bytes);
	return interim_interval;
	}

# Expiry, not a timer for each connection: a timer would outlive the many short ones.
global established: table[string] of conn_id &create_expire=interim_interval &expire_func=export_interim;

event connection_established(c: connection)
	{
	established[c$uid] = c$id;
	}

# One that was open before Zeek started.
event partial_connection(c: connection)
	{
	established[c$uid] = c$id;
	}

event connection_state_remove(c: connection)
	{
	delete established[c$uid];
	}
