##! The notices and the log that a site's scripts may name. Like the options, they are
##! declared on every Zeek, so they use nothing newer than Zeek 5.0.

@load base/frameworks/notice
@load base/protocols/conn

module Nidplug;

export {
	redef enum Notice::Type += {
		## A host probes many ports or many hosts.
		Scan,
		## A host is flooded with connections.
		Flood,
		## A host tries login after login.
		Brute_Force,
		## A host keeps calling what seems to be a control server.
		Command_And_Control,
		## A host sends out a suspicious amount of data.
		Exfiltration,
		## Any other class that the model was trained on; *sub* names it.
		Attack,
		## The engine fell so far behind that flows went unscored.
		Flows_Dropped,
	};

	redef enum Log::ID += { LOG };

	## Called before each row is logged.
	global log_policy: Log::PolicyHook;

	## What the TCP handshake showed.
	type Handshake: record {
		sttl: count &log &optional; ##< The TTL of the SYN.
		dttl: count &log &optional; ##< The TTL of the SYN-ACK.
		swin: count &log &optional; ##< The window of the SYN.
		dwin: count &log &optional; ##< The window of the SYN-ACK.
		synack: interval &log &optional; ##< From the first SYN to the SYN-ACK.
		ackdat: interval &log &optional; ##< From the SYN-ACK to its ACK.
	};

	## What HTTP, FTP and SSH showed.
	type Application: record {
		trans_depth: count &log &default=0; ##< HTTP requests.
		response_body_len: count &log &default=0; ##< Bytes in all HTTP response bodies.
		ct_ftp_cmd: count &log &default=0; ##< FTP commands.
		num_failed_logins: count &log &default=0; ##< Refused FTP, SSH and HTTP logins.
		logged_in: bool &log &default=F; ##< An FTP or SSH login succeeded.
		is_ftp_login: bool &log &default=F; ##< An FTP login succeeded.
		is_guest_login: bool &log &default=F; ##< It was an anonymous one.
	};

	## A row of nidplug.log. The log names its columns without these prefixes.
	type Info: record {
		conn: Conn::Info &log;
		handshake: Handshake &log;
		application: Application &log;
	};
}
