##! Sends flows and events to the engine in numbered batches, and takes its answers.
##!
##! Zeek's proxy stalls the whole cluster when one subscriber stops reading. So a
##! node publishes only a few batches past the engine's last answer, and repeats
##! one only on hearing from the engine: a frozen engine gets nothing more.

@load ./flows
@load ./notices

module Nidplug;

export {
	## Sent by the engine twice a second.
	global heartbeat: event(engine_id: string, version: count);

	## Sent to the engine. *answered* is the last batch whose alerts were raised,
	## and *oldest* the first that this node still has.
	global batch: event(session: string, version: count, offline: bool, number: count, answered: count, oldest: count, dropped: count, columns: string, rows: string, event_columns: string, events: string);

	## Sent by the engine: it has scored every batch up to *number*.
	global answer: event(number: count, alerts: vector of Alert);
}

const protocol_version = 1;
const session = fmt("%s_%.6f", Cluster::node_id(), current_time());
const event_columns = "ts\tuid\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tproto\tlog\tname\tverb\tcode\turi\taccount\tok\tfailures\tdepth\tsent\treceived\tanswers\tagent\tfingerprint\tuntrusted";

# The limits are set in flows, whose rows are all about this long. The network chooses
# how long an event's is, so events count by their bytes.
const flow_bytes = 170;

type Batch: record {
	rows: string;
	events: string;
	size: count; # in bytes
	flows: count; # finished ones among the rows
	event_count: count;
};

global window = 1;
global bytes_per_batch = 1;
global engine = "";
global heard_at = double_to_time(0); # wall-clock, like progress_at
global progress_at = double_to_time(0);
global unanswered_heartbeats = 0;

global pending: vector of string;
global pending_interim = 0; # interim rows among them
global pending_events: vector of string;
global pending_bytes = 0;
global timer_set = F;
global backlog: table[count] of Batch;
global backlog_bytes = 0;
global oldest = 1;
global next_number = 1;
global next_to_send = 1;
global answered = 0;
global in_flight: vector of count; # batch numbers; some may have left the backlog
global scored = 0;
global dropped = 0;
global dropped_events = 0;
global dropped_reported = 0; # flows and events
global exporting = T;

## Called when the backlog has grown or shrunk.
global backlog_changed: hook();

function forget_oldest(): count
	{
	local flows = backlog[oldest]$flows;
	backlog_bytes -= backlog[oldest]$size;
	delete backlog[oldest];
	++oldest;

	if ( next_to_send < oldest )
		next_to_send = oldest;

	return flows;
	}

function in_words(flows: count, events: count): string
	{
	return events > 0 ? fmt("%d flows and %d events", flows, events) : fmt("%d flows", flows);
	}

function report_drops(state: string)
	{
	NOTICE(Notice::Info($note=Flows_Dropped, $n=dropped, $identifier=cat(session, state),
	    $msg=fmt("%s went unscored so far, because the nidplug engine %s away or too slow", in_words(dropped, dropped_events), state)));
	}

function close_batch()
	{
	if ( pending_bytes == 0 )
		return;

	backlog[next_number] = Batch($rows=join_string_vec(pending, ""), $events=join_string_vec(pending_events, ""),
	    $size=pending_bytes, $flows=|pending| - pending_interim, $event_count=|pending_events|);
	backlog_bytes += pending_bytes;
	pending_bytes = pending_interim = 0;
	++next_number;
	pending = vector();
	pending_events = vector();

	if ( ! offline && backlog_bytes > max_backlog * flow_bytes )
		{
		while ( backlog_bytes > max_backlog * flow_bytes )
			{
			dropped_events += backlog[oldest]$event_count;
			dropped += forget_oldest();
			}

		# An engine that is gone for good must not go unnoticed. Suppression keeps this to one an hour.
		if ( dropped + dropped_events > dropped_reported && current_time() - heard_at > 2sec )
			report_drops("is");
		}

	hook backlog_changed();
	}

# What waits for an engine stays in full batches, which are cheaper to keep and to send.
function send(partial: bool)
	{
	while ( engine != "" && |in_flight| < window )
		{
		if ( next_to_send == next_number && partial )
			close_batch();

		if ( next_to_send == next_number )
			break;

		if ( |in_flight| == 0 )
			progress_at = current_time();

		Cluster::publish("nidplug.flows." + engine, batch, session, protocol_version, offline, next_to_send, answered, oldest, dropped,
		    columns, backlog[next_to_send]$rows, event_columns, backlog[next_to_send]$events);
		in_flight += next_to_send;
		++next_to_send;
		}
	}

event batch_due()
	{
	timer_set = F;
	send(T);
	}

# Else an engine that listens in another folder would go unnoticed until the backlog is full.
event engine_overdue()
	{
	if ( engine == "" )
		Reporter::warning(fmt("nidplug: no engine has answered at %s yet, so flows are kept for it; start `nidplug run`, or see `nidplug doctor`", sockets$stem));
	}

event network_time_init()
	{
	if ( ! offline && sockets$stem != "" )
		schedule engine_wait { engine_overdue() };
	}

event zeek_init()
	{
	local nodes = Cluster::is_enabled() ? Cluster::get_node_count(Cluster::WORKER) : 4;
	window = max_in_flight > nodes ? max_in_flight / nodes : 1;
	bytes_per_batch = flow_bytes * ( batch_size < 10000 ? batch_size : 10000 ); # far below the engine's limit for a message

	Cluster::subscribe("nidplug.answers." + session);
	Cluster::subscribe("nidplug.heartbeat");
	}

## Adds a line to *lines*, which are the pending flows or the pending events.
function export_line(lines: vector of string, line: string, size: count)
	{
	if ( ! exporting )
		return;

	lines += line;
	pending_bytes += size;

	if ( pending_bytes >= bytes_per_batch )
		{
		close_batch();
		send(F);
		}
	else if ( ! timer_set && ! offline )
		{
		timer_set = T;
		schedule batch_delay { batch_due() };
		}
	}

event connection_state_remove(c: connection) &priority=-10
	{
	export_line(pending, row(c, c$conn, F), flow_bytes);
	}

global warned_of_version = F;

event heartbeat(engine_id: string, version: count)
	{
	local now = current_time();

	if ( version != protocol_version )
		{
		if ( ! warned_of_version )
			Reporter::warning(fmt("nidplug: these scripts speak version %d and the engine %d; use the scripts in `nidplug zeek-path`", protocol_version, version));

		warned_of_version = T;
		return;
		}

	# One engine at a time: with two, each would see half of every host's flows.
	if ( engine_id != engine && now - heard_at < 2sec )
		return;

	# Publishing is lossy. An engine that beats twice without answering never got the batch.
	if ( engine_id != engine || ( |in_flight| > 0 && ++unanswered_heartbeats >= 2 && now - progress_at > 1sec ) )
		{
		next_to_send = oldest;
		in_flight = vector();
		unanswered_heartbeats = 0;
		}

	engine = engine_id;
	heard_at = now;
	send(T);

	if ( dropped + dropped_events > dropped_reported )
		{
		report_drops("was");
		dropped_reported = dropped + dropped_events;
		}
	}

event answer(number: count, alerts: vector of Alert)
	{
	if ( number <= answered || number >= next_number )
		return;

	# An answer repeats the alerts of earlier ones that may have been lost.
	for ( _, a in alerts )
		if ( a$batch > answered )
			raise(a);

	answered = number;

	while ( oldest <= number )
		scored += forget_oldest();

	while ( |in_flight| > 0 && in_flight[0] <= number )
		in_flight = in_flight[1:];

	heard_at = progress_at = current_time();
	unanswered_heartbeats = 0;
	send(! timer_set && ! offline);
	hook backlog_changed();
	}

# No answer can come now, but the engine's own outputs still get these flows' alerts.
event zeek_done() &priority=-10
	{
	if ( exporting && current_time() - heard_at < 2sec )
		{
		window += max_in_flight;
		send(T);
		}

	local unsent = dropped + |pending| - pending_interim;
	local unsent_events = dropped_events + |pending_events|;

	for ( number, unanswered in backlog )
		if ( number >= next_to_send )
			{
			unsent += unanswered$flows;
			unsent_events += unanswered$event_count;
			}

	if ( exporting && unsent + unsent_events > 0 )
		Reporter::warning(fmt("nidplug: %s never reached an engine", in_words(unsent, unsent_events)));
	}
