##! Sends the engine what the logs beside conn.log tell: lookups, handshakes, requests and logins.
##!
##! An event must not come later than its connection's row, and the logs' own events can.
##! So each log gets a filter that sees its records as they are written, and writes none.

@load base/protocols/dns
@load base/protocols/krb
@load base/protocols/ntlm
@load base/protocols/quic
@load base/protocols/ssl
@load ./cells
@load ./link

module Nidplug;

## *cells* are those from "log" on, with the line's end.
function send_event(ts: time, uid: string, id: conn_id, cells: string)
	{
	local line = cat_sep("\t", "-", ts, uid, id$orig_h, port_to_count(id$orig_p), id$resp_h, port_to_count(id$resp_p),
	    get_port_transport_proto(id$resp_p), cells);
	export_line(pending_events, line, |line|);
	}

hook send_lookup(rec: DNS::Info, id: Log::ID, filter: Log::Filter)
	{
	send_event(rec$ts, rec$uid, rec$id, cat_sep("\t", "-", "dns", rec?$query ? name_cell(rec$query) : "",
	    rec?$qtype ? rec$qtype : 0, rec?$rcode ? cat(rec$rcode) : "", "-\t-\t-\t-\t-\t-\t-",
	    rec?$answers ? answers_cell(rec$answers) : "", "-\t-\t-\n"));
	break;
	}

hook send_request(rec: HTTP::Info, id: Log::ID, filter: Log::Filter)
	{
	local account = "";

	# For credentials that it can't split, Zeek gives the whole header as the user.
	if ( rec?$username )
		account = starts_with(rec$username, "<problem-decoding>") ? "<problem-decoding>" : cell(rec$username, max_text);

	send_event(rec$ts, rec$uid, rec$id, cat_sep("\t", "-", "http", rec?$host ? name_cell(rec$host) : "",
	    rec?$method ? cell(rec$method, max_text) : "", rec?$status_code ? cat(rec$status_code) : "",
	    rec?$uri ? uri_cell(rec$uri) : "", account, "-\t-", rec$trans_depth, rec$request_body_len, rec$response_body_len, "-",
	    rec?$user_agent ? cell(rec$user_agent, max_text) : "", "-\t-\n"));
	break;
	}

## The fields that other scripts may add to ssl.log.
type Additions: record {
	ja4: string &default="";
	ja3: string &default="";
	validation_status: string &default="";
};

const ssl_fields_at_load = record_fields(SSL::Info);
global some_added_later = F;

# A script can name only the fields that were there when it was loaded.
function additions(rec: SSL::Info): Additions
	{
	local found = Additions();

	if ( some_added_later )
		{
		local fields = record_fields(rec);

		if ( "ja4" in fields && fields["ja4"]?$value )
			found$ja4 = cat(fields["ja4"]$value);

		if ( "ja3" in fields && fields["ja3"]?$value )
			found$ja3 = cat(fields["ja3"]$value);

		if ( "validation_status" in fields && fields["validation_status"]?$value )
			found$validation_status = cat(fields["validation_status"]$value);

		return found;
		}

@if ( "ja4" in Nidplug::ssl_fields_at_load )
	if ( rec?$ja4 )
		found$ja4 = cat(rec$ja4);
@endif
@if ( "ja3" in Nidplug::ssl_fields_at_load )
	if ( rec?$ja3 )
		found$ja3 = cat(rec$ja3);
@endif
@if ( "validation_status" in Nidplug::ssl_fields_at_load )
	if ( rec?$validation_status )
		found$validation_status = cat(rec$validation_status);
@endif

	return found;
	}

hook send_handshake(rec: SSL::Info, id: Log::ID, filter: Log::Filter)
	{
	local added = additions(rec);
	local self_signed = rec?$subject && rec?$issuer && rec$subject == rec$issuer;
	local untrusted = self_signed || ( added$validation_status != "" && added$validation_status != "ok" );

	send_event(rec$ts, rec$uid, rec$id, cat_sep("\t", "-", "ssl", rec?$server_name ? name_cell(rec$server_name) : "",
	    "-\t-\t-\t-\t-\t-\t-\t-\t-\t-", rec?$issuer ? cell(rec$issuer, max_text) : "",
	    cell(added$ja4 != "" ? added$ja4 : added$ja3, max_text), untrusted ? "T\n" : "F\n"));
	break;
	}

@ifdef ( QUIC::LOG )
hook send_quic(rec: QUIC::Info, id: Log::ID, filter: Log::Filter)
	{
	if ( rec?$server_name )
		send_event(rec$ts, rec$uid, rec$id, cat_sep("\t", "-", "quic", name_cell(rec$server_name), "-\t-\t-\t-\t-\t-\t-\t-\t-\t-\t-\t-\t-\n"));

	break;
	}
@endif

function send_login(ts: time, uid: string, id: conn_id, log_name: string, account: string, ok: bool, failures: count)
	{
	send_event(ts, uid, id, cat_sep("\t", "-", log_name, "-\t-\t-\t-", cell(account, max_text), ok, failures, "-\t-\t-\t-\t-\t-\t-\n"));
	}

hook send_ssh_success(rec: SSH::Info, id: Log::ID, filter: Log::Filter)
	{
	if ( rec?$auth_success && rec$auth_success )
		send_login(rec$ts, rec$uid, rec$id, "ssh", "", T, rec$auth_attempts > 0 ? rec$auth_attempts - 1 : 0);

	break;
	}

# ssh.log gets a failure only after the connection has ended.
hook SSH::finalize_ssh(c: connection)
	{
	if ( c?$ssh && c$ssh?$auth_success && ! c$ssh$auth_success )
		send_login(c$ssh$ts, c$uid, c$id, "ssh", "", F, c$ssh$auth_attempts);
	}

# By default, ftp.log has no row for each login.
event ftp_reply(c: connection, code: count, msg: string, cont_resp: bool)
	{
	if ( ( code == 530 || code == 230 ) && ! cont_resp )
		send_login(network_time(), c$uid, c$id, "ftp", c?$ftp ? c$ftp$user : "", code == 230, code == 530 ? 1 : 0);
	}

hook send_ntlm(rec: NTLM::Info, id: Log::ID, filter: Log::Filter)
	{
	if ( rec?$success )
		send_login(rec$ts, rec$uid, rec$id, "ntlm", rec?$username ? rec$username : "", rec$success, rec$success ? 0 : 1);

	break;
	}

# As in nidplug/sources/logs/zeek_events.py. Other errors, such as a skewed clock, refuse no password.
const refused_ticket = /PREAUTH_FAILED|C_PRINCIPAL_UNKNOWN|CLIENT_(REVOKED|NOT_FOUND|NOTYET|LOCKED_OUT)|LOCKED OUT|(KEY|NAME)_EXP|BAD_INTEGRITY/i;
const realm = /\/[^\/]*$/;

hook send_kerberos(rec: KRB::Info, id: Log::ID, filter: Log::Filter)
	{
	if ( rec?$success && rec?$request_type && rec$request_type == "AS" && ( rec$success || ( rec?$error_msg && refused_ticket in rec$error_msg ) ) )
		send_login(rec$ts, rec$uid, rec$id, "kerberos", rec?$client ? sub(rec$client, realm, "") : "", rec$success, rec$success ? 0 : 1);

	break;
	}

function watch_log(id: Log::ID, policy: Log::PolicyHook)
	{
	if ( id in Log::active_streams )
		Log::add_filter(id, Log::Filter($name="nidplug", $path="nidplug", $writer=Log::WRITER_NONE, $policy=policy));
	}

# Last: the JA4 package fills in its field in an earlier filter's turn, and some packages copy every filter that they find.
event zeek_init() &priority=-1000
	{
	local fields = record_fields(SSL::Info);

	for ( field in record_fields(Additions) )
		if ( field in fields && field !in ssl_fields_at_load )
			some_added_later = T;

	watch_log(DNS::LOG, send_lookup);
	watch_log(HTTP::LOG, send_request);
	watch_log(SSL::LOG, send_handshake);
	watch_log(SSH::LOG, send_ssh_success);
	watch_log(NTLM::LOG, send_ntlm);
	watch_log(KRB::LOG, send_kerberos);
@ifdef ( QUIC::LOG )
	watch_log(QUIC::LOG, send_quic);
@endif
	}
