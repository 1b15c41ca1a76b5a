##! The package's settings. Every node loads them, so that local.zeek may redef them.

module Nidplug;

export {
	## Whether to write the rows to nidplug.log too, for labelling and retraining.
	option log_flows = F;

	## The most flows in a batch, up to 10,000. Here and in *max_backlog*, each 170
	## bytes of lookups, handshakes, requests and logins count as one.
	const batch_size = 128 &redef;

	## How long a flow may wait for its batch to fill.
	const batch_delay = 50msec &redef;

	## The most unanswered batches of all nodes together. Keep it far below
	## ZeroMQ's high-water mark of 1,000 messages.
	const max_in_flight = 128 &redef;

	## The most rows that one node keeps for an absent or slow engine, at about
	## 170 bytes each. Past it, the oldest are dropped and counted.
	const max_backlog = 250000 &redef;

	## How often an open connection is looked at.
	const interim_interval = 10min &redef;

	## How long to wait for an engine before warning. ``zeek -r`` then goes on without one.
	const engine_wait = 15sec &redef;

	## With ``zeek -r``, how long an engine that was there may stay silent.
	const answer_wait = 30sec &redef;
}
