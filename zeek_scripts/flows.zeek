##! Describes each finished connection: Zeek's conn fields, plus handshake, HTTP,
##! FTP and SSH features in the style of UNSW-NB15 and NSL-KDD. No handler runs per packet.

@load base/protocols/conn
@load base/protocols/ftp
@load base/protocols/http
@load base/protocols/ssh
@load ./options
@load ./types

module Nidplug;

export {
	## The names of the cells of :zeek:see:`Nidplug::row`.
	const columns = "ts\tuid\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tproto\tservice\tduration\torig_bytes\tresp_bytes\tconn_state\tlocal_orig\tlocal_resp\torig_pkts\torig_ip_bytes\tresp_pkts\tresp_ip_bytes\tip_proto\thistory\tmissed_bytes\tsttl\tswin\tdttl\tdwin\tsynack\tackdat\ttrans_depth\tresponse_body_len\tct_ftp_cmd\tnum_failed_logins\tlogged_in\tis_ftp_login\tis_guest_login\tinterim";

	## A connection as one tab-separated line. No cell holds text from the network,
	## so none needs escaping.
	global row: function(c: connection, i: Conn::Info, interim: bool): string;
}

redef record connection += {
	nidplug_handshake: Handshake &optional;
	nidplug_application: Application &optional;
};

const no_handshake = Handshake();
const no_application = Application();

function application(c: connection): Application
	{
	if ( ! c?$nidplug_application )
		c$nidplug_application = Application();

	return c$nidplug_application;
	}

# Rows are the package's main cost, and cat takes half the time of fmt.
function handshake_cells(h: Handshake): string
	{
	if ( ! h?$dttl )
		return h?$sttl ? cat(h$sttl, "\t", h$swin, "\t-\t-\t-\t-") : "-\t-\t-\t-\t-\t-";

	return cat_sep("\t", "-", h?$sttl ? cat(h$sttl, "\t", h$swin) : "-\t-", h$dttl, h$dwin,
	    h?$synack ? cat(h$synack / 1sec) : "-", h?$ackdat ? cat(h$ackdat / 1sec) : "-");
	}

function application_cells(a: Application): string
	{
	return cat_sep("\t", "-", a$trans_depth, a$response_body_len, a$ct_ftp_cmd, a$num_failed_logins, a$logged_in, a$is_ftp_login, a$is_guest_login);
	}

const no_handshake_cells = handshake_cells(no_handshake);
const no_application_cells = application_cells(no_application);

function row(c: connection, i: Conn::Info, interim: bool): string
	{
	local id = c$id;

	return cat_sep("\t", "-", i$ts, i$uid, id$orig_h, port_to_count(id$orig_p), id$resp_h, port_to_count(id$resp_p), i$proto,
	    i?$service ? i$service : "-", i?$duration ? cat(i$duration / 1sec, "\t", i$orig_bytes, "\t", i$resp_bytes) : "-\t-\t-",
	    i$conn_state, i?$local_orig ? ( i$local_orig ? "T" : "F" ) : "-", i?$local_resp ? ( i$local_resp ? "T" : "F" ) : "-",
	    i?$orig_pkts ? i$orig_pkts : 0, i?$orig_pkts ? i$orig_ip_bytes : 0, i?$orig_pkts ? i$resp_pkts : 0, i?$orig_pkts ? i$resp_ip_bytes : 0,
	    id$proto, i?$history ? i$history : "-", i$missed_bytes,
	    c?$nidplug_handshake ? handshake_cells(c$nidplug_handshake) : no_handshake_cells,
	    c?$nidplug_application ? application_cells(c$nidplug_application) : no_application_cells, interim ? "T\n" : "F\n");
	}

function add_plain_names(names: table[string] of string, prefix: string, kind: any)
	{
	for ( field in record_fields(kind) )
		names[prefix + field] = field;
	}

event zeek_init() &priority=5
	{
	Log::create_stream(LOG, Log::Stream($columns=Info, $path="nidplug", $policy=log_policy));

	local filter = Log::get_filter(LOG, "default");
	local names: table[string] of string;
	local dot = Log::default_scope_sep;
	add_plain_names(names, "conn" + dot, Conn::Info);
	add_plain_names(names, "handshake" + dot, Handshake);
	add_plain_names(names, "application" + dot, Application);
	for ( field in record_fields(conn_id) )
		names["conn" + dot + "id" + dot + field] = "id" + dot + field;

	filter$field_name_map = names;
	Log::add_filter(LOG, filter);
	}

event connection_SYN_packet(c: connection, pkt: SYN_packet)
	{
	if ( ! c?$nidplug_handshake )
		c$nidplug_handshake = Handshake();

	local h = c$nidplug_handshake;

	if ( pkt$is_orig )
		{
		h$sttl = pkt$ttl;
		h$swin = pkt$win_size;
		}
	else if ( ! h?$dttl )
		{
		h$dttl = pkt$ttl;
		h$dwin = pkt$win_size;

		if ( h?$sttl )
			h$synack = network_time() - c$start_time;
		}
	}

event connection_first_ACK(c: connection)
	{
	if ( c?$nidplug_handshake && c$nidplug_handshake?$synack )
		c$nidplug_handshake$ackdat = network_time() - c$start_time - c$nidplug_handshake$synack;
	}

event http_message_done(c: connection, is_orig: bool, stat: http_message_stat)
	{
	local a = application(c);

	if ( is_orig )
		{
		++a$trans_depth;
		return;
		}

	a$response_body_len += stat$body_length;

	# A 401 with no credentials sent is only the challenge.
	if ( c?$http && c$http?$username && c$http?$status_code && c$http$status_code == 401 )
		++a$num_failed_logins;
	}

event ftp_request(c: connection, command: string, arg: string)
	{
	local a = application(c);
	++a$ct_ftp_cmd;
	}

event ftp_reply(c: connection, code: count, msg: string, cont_resp: bool)
	{
	if ( cont_resp || ( code != 530 && code != 230 ) )
		return;

	local a = application(c);

	if ( code == 530 )
		++a$num_failed_logins;
	else
		{
		a$logged_in = T;
		a$is_ftp_login = T;
		a$is_guest_login = c?$ftp && to_lower(c$ftp$user) in FTP::guest_ids;
		}
	}

event ssh_auth_attempted(c: connection, authenticated: bool)
	{
	local a = application(c);

	if ( authenticated )
		a$logged_in = T;
	else if ( ! a$logged_in )
		++a$num_failed_logins;
	}

# After the conn script has filled in c$conn.
event connection_state_remove(c: connection) &priority=-10
	{
	if ( log_flows )
		Log::write(LOG, Info($conn=c$conn,
		    $handshake=c?$nidplug_handshake ? c$nidplug_handshake : no_handshake,
		    $application=c?$nidplug_application ? c$nidplug_application : no_application));
	}
