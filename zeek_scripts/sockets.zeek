##! Finds the private Unix sockets at which the engine listens for a Zeek that has no
##! cluster. Zeek only connects, so nothing that it finds there can keep it from starting.

module Nidplug;

const folder_chooser = @DIR + "/choose-folder.sh";

# ZeroMQ refuses a longer path, and Zeek would exit.
const max_socket_path = 107;

## Runs a shell command, and returns the size of the file whose name it is given on
## standard input, or -1 if it made none. A script has no other way to hear from it.
function ask_shell(command: string): double
	{
	local scratch = getenv("TMPDIR") != "" && file_size(getenv("TMPDIR")) >= 0 ? getenv("TMPDIR") : "/tmp";
	local answer_file = fmt("%s/nidplug-%s", scratch, sha256_hash(unique_id(""), getpid(), current_time()));
	piped_exec(command, answer_file + "\n");
	local size = file_size(answer_file);

	if ( size >= 0 )
		unlink(answer_file);

	return size;
	}

## The engine's folder, or "" if there is none that other users are kept out of.
function socket_folder(): string
	{
	local choice = ask_shell("sh " + safe_shell_quote(folder_chooser));

	if ( choice == 1 )
		return getenv("NIDPLUG_SOCKET_DIR");

	if ( choice == 2 )
		return "/run/nidplug";

	return choice == 3 ? getenv("HOME") + "/.nidplug" : "";
	}

type Sockets: record {
	stem: string &default=""; ##< Their path, less ".flows" or ".answers".
	problem: string &default=""; ##< Why there are none.
};

function find_sockets(offline: bool): Sockets &is_used
	{
	local variable = offline ? "NIDPLUG_OFFLINE_PORT" : "NIDPLUG_LIVE_PORT";
	local number = getenv(variable) != "" ? getenv(variable) : ( offline ? "5557" : "5555" );

	if ( /[1-9][0-9]{0,4}/ != number )
		return Sockets($problem=fmt("%s is %s", variable, number));

	local folder = socket_folder();

	if ( folder == "" )
		return Sockets($problem="found no private folder for the engine's sockets; run `nidplug doctor` as this user, or set NIDPLUG_SOCKET_DIR for both programs");

	local stem = fmt("%s/%s-%s", folder, offline ? "offline" : "live", number);

	if ( |stem + ".answers"| > max_socket_path )
		return Sockets($problem=fmt("%s is too long a path for sockets; set NIDPLUG_SOCKET_DIR to a shorter one for both programs", folder));

	# These sockets need no keys, and the engine would not understand a Zeek that used some.
	for ( key in set("CLIENT_PUBLICKEY", "CLIENT_SECRETKEY", "SERVER_PUBLICKEY", "SERVER_SECRETKEY") )
		setenv("ZEEK_CLUSTER_BACKEND_ZEROMQ_CURVE_" + key, "");

	return Sockets($stem=stem);
	}
