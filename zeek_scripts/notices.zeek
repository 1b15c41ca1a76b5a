##! Raises the engine's alerts through the notice framework.

@load base/frameworks/notice
@load ./backend
@load ./types

module Nidplug;

export {
	## An incident, as the engine sends it. Text stands in for the types that the
	## link doesn't carry; an empty text means "many". A new server on an open
	## incident is part of *id* and *subject*, so that its notice is not suppressed.
	type Alert: record {
		batch: count; ##< The batch that caused the alert.
		id: string; ##< As in the engine's alerts.jsonl, then any new server.
		note: string; ##< The notice type.
		label: string; ##< The model's class.
		subject: string; ##< Whom the incident is about and in which role, its behaviour and name, then any new server.
		msg: string; ##< What was seen.
		ts: string; ##< When its latest flow ended.
		flows: count; ##< Its flows so far.
		src: string; ##< Its source.
		dst: string; ##< Its destination, then a space and its port if that is not *resp_p*.
		has_port: bool; ##< Whether it has a port.
		uid: string; ##< This and the rest describe its first flow, or that of its first lookup or login.
		orig_h: string;
		orig_p: string;
		resp_h: string;
		resp_p: string;
	};

	## Raises an alert as a notice, to which the site's notice policy applies.
	global raise: function(a: Alert);
}

const notes: table[string] of Notice::Type = {
	["Nidplug::Scan"] = Scan,
	["Nidplug::Flood"] = Flood,
	["Nidplug::Brute_Force"] = Brute_Force,
	["Nidplug::Command_And_Control"] = Command_And_Control,
	["Nidplug::Exfiltration"] = Exfiltration,
} &default=Attack;

# to_port knows only TCP, UDP and ICMP.
function port_of(text: string): port
	{
	return ends_with(text, "/unknown") ? 0/unknown : to_port(text);
	}

# The framework copies the first flow's ends into src, dst and p. That would blame one
# spoofed address of many, or an incident's first server for its second.
global raising: vector of Alert;

hook Notice::policy(n: Notice::Info) &priority=20
	{
	if ( |raising| == 0 || ! n?$uid || n$uid != raising[0]$uid )
		return;

	local a = raising[0];
	local target = split_string1(a$dst, / /);

	if ( a$src == "" )
		delete n$src;
	else
		n$src = to_addr(a$src);

	if ( target[0] == "" )
		delete n$dst;
	else
		n$dst = to_addr(target[0]);

	if ( ! a$has_port )
		delete n$p;
	else if ( |target| > 1 )
		n$p = port_of(target[1]);
	}

function raise(a: Alert)
	{
	raising = vector(a);

	# Offline, verdicts lag the capture's clock by chance, so suppression by host would vary from run to run.
	NOTICE(Notice::Info($note=notes[a$note], $ts=double_to_time(to_double(a$ts)), $msg=a$msg, $sub=a$label,
	    $n=a$flows, $uid=a$uid, $identifier=offline ? a$id : cat(a$label, " ", a$subject),
	    $id=conn_id($orig_h=to_addr(a$orig_h), $orig_p=port_of(a$orig_p), $resp_h=to_addr(a$resp_h), $resp_p=port_of(a$resp_p))));

	raising = vector();
	}
