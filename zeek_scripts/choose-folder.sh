# Chooses the folder in which Zeek looks for the engine's sockets, as nidplug/link/folders.py
# does for the engine. Whoever can make a socket there can raise events in Zeek.
#
# A Zeek script can read neither a command's output nor its status, but it can read a file's
# size. So the answer is the size of the file named on standard input, which other users
# can't see: 1 for NIDPLUG_SOCKET_DIR, 2 for the system's folder, 3 for the one at home.

read -r answer_file
system=/run/nidplug
me=$(id -u)
trusted=$me

# Root also trusts the user who became root. The kernel's number for no user is 4294967295.
if [ "$me" = 0 ]; then
	trusted=${SUDO_UID:-$(cat /proc/self/loginuid 2>/dev/null)}

	case $trusted in
	"" | 4294967295 | *[!0-9]*) trusted=0 ;;
	esac
fi

answer() {
	set -C
	printf "%$1s" "" >"$answer_file"
	exit
}

matches() {
	found=$1
	shift
	[ -n "$(find "$found" -prune "$@" 2>/dev/null)" ]
}

# Whether no other user can enter the folder, replace it, or be the first to make it.
is_private() {
	for path in "$1" "$(realpath -m -- "$1")"; do
		[ "${path#/}" != "$path" ] || return 1

		while [ "$path" != / ]; do
			parent=$(dirname "$path")

			if matches "$parent/." -perm -0002; then
				[ -k "$parent" ] || return 1
				mkdir -m 700 "$path" 2>/dev/null
				matches "$path" \( -user 0 -o -user "$trusted" \) || return 1
			fi

			path=$parent
		done
	done

	[ ! -e "$1" ] || { [ -d "$1" ] && [ -x "$1" ] && ! matches "$1/." -perm -0001; }
}

engine_is_listening() {
	for lock in "$system"/*.lock; do
		matches "$lock" -type f || continue
		timeout 2 sh -c 'flock --nonblock --shared 0 <"$0"' "$lock" 2>/dev/null || return 0
	done

	return 1
}

# Lends the system's folder to the trusted user, so that their engine can listen there.
# The sticky bit marks a loan: a folder that systemd or an administrator gave away stays given.
lend_system_folder() {
	[ "$trusted" != 0 ] || return
	mkdir -m 700 "$system" 2>/dev/null

	if matches "$system" -type d \( -user 0 -o -perm -1000 \) && ! engine_is_listening; then
		chown "+$trusted" "$system" && chmod +t "$system"
	fi
}

if [ -n "$NIDPLUG_SOCKET_DIR" ]; then
	is_private "$NIDPLUG_SOCKET_DIR" && answer 1
elif [ "$me" = 0 ]; then
	is_private "$system" || exit
	lend_system_folder
	answer 2
elif [ -O "$HOME" ] && [ -w "$HOME" ]; then
	is_private "$HOME/.nidplug" && answer 3
elif [ -O "$system" ]; then
	is_private "$system" && answer 2
fi
