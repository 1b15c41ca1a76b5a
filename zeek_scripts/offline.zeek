##! With ``zeek -r``: waits for the engine, reads no faster than it scores, gets the
##! verdicts of the last flows, and exits.

@load ./link

module Nidplug;

global paused = F;
global file_done = F;
global all_flows_ended = F;
global polling = F;
global waiting_since = current_time();
global poll: event();

function pause(wanted: bool)
	{
	if ( wanted && ! paused )
		suspend_processing();
	else if ( paused && ! wanted )
		continue_processing();

	paused = wanted;
	}

function start_polling()
	{
	if ( polling )
		return;

	polling = T;
	waiting_since = current_time();
	schedule 0sec { poll() };
	}

function give_up(why: string)
	{
	Reporter::warning(fmt("nidplug: %s; going on without it, after %d flows scored", why, scored));
	exporting = F;
	engine = "";
	backlog = table();
	oldest = next_to_send = next_number;
	Cluster::unsubscribe("nidplug.heartbeat");
	Cluster::unsubscribe("nidplug.answers." + session);
	}

# Offline, timers follow the capture's clock, which stands still while Zeek waits.
# So this polls the wall clock, and only while waiting.
event poll()
	{
	local waited = current_time() - waiting_since;

	if ( exporting && engine == "" && waited > engine_wait )
		give_up(fmt("no engine answered at %s within %.0f s; start `nidplug run` beside this Zeek, or see `nidplug doctor`", sockets$stem != "" ? sockets$stem : Cluster::Backend::ZeroMQ::connect_xsub_endpoint, engine_wait));
	else if ( exporting && engine != "" && waited > answer_wait )
		give_up(fmt("the engine has answered nothing for %.0f s", answer_wait));

	if ( ! file_done )
		{
		if ( ! exporting || ( engine != "" && |backlog| <= window ) )
			{
			pause(F);
			polling = F;
			return;
			}
		}
	else if ( all_flows_ended || ! exporting )
		{
		send(T);

		if ( ! exporting || ( pending_bytes == 0 && |backlog| == 0 ) )
			{
			if ( exporting )
				Reporter::info(fmt("nidplug: the engine scored %d flows", scored));

			if ( ! exit_only_after_terminate )
				terminate();

			return;
			}
		}

	sleep(100usec);
	schedule 0sec { poll() };
	}

hook backlog_changed()
	{
	waiting_since = current_time();

	if ( exporting && ! file_done && |backlog| >= 2 * window )
		{
		pause(T);
		start_polling();
		}
	}

event zeek_init() &priority=-5
	{
	pause(T);
	start_polling();
	}

# Timers fire in order, so this comes after every connection's timeout.
event timeouts_fired()
	{
	all_flows_ended = T;
	}

event Pcap::file_done(path: string) &priority=-100
	{
	file_done = T;
	pause(F);

	# Open connections are otherwise logged only at exit, too late for a verdict.
	if ( exporting )
		set_network_time(network_time() + 2hr);

	schedule 0sec { timeouts_fired() };
	start_polling();
	}
