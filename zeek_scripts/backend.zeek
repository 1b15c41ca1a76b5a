##! Decides whether this process can reach the nidplug engine, and starts Zeek's
##! ZeroMQ backend where no backend runs. A cluster's own choice is never changed.

@load base/frameworks/cluster
@load base/misc/version
@load ./sockets

module Nidplug;

function has_argument(spelling: pattern): bool
	{
	for ( _, argument in zeek_args() )
		if ( spelling == argument )
			return T;

	return F;
	}

export {
	## Whether Zeek reads a capture file. :zeek:see:`reading_traces` can't say yet
	## while scripts are parsed.
	const offline = has_argument(/-[abCdDFPQSW]*r.*|--readfile.*/);
}

## Before Zeek 9.0, zeekctl loads its backend only after the site's scripts.
function zeekctl_will_load_zeromq(): bool &is_used
	{
	local config = find_in_zeekpath("zeekctl-config");
	return config != "" && ask_shell(fmt("read -r answer; set -C; grep -q '^@load .*/backend/zeromq' %s && : >\"$answer\"", safe_shell_quote(config))) == 0;
	}

const under_zeekctl = has_argument(/zeekctl\/auto/);
const zeromq_comes_later = under_zeekctl && Cluster::backend != Cluster::CLUSTER_BACKEND_ZEROMQ && zeekctl_will_load_zeromq();

@if ( Version::number >= 80100 )
const lacks_backend = Cluster::backend == Cluster::CLUSTER_BACKEND_NONE && ! under_zeekctl;
@else
# On 8.0, Broker is what a Zeek has that chose nothing. And zeekctl gives a standalone one no proxy.
const lacks_backend = under_zeekctl ? zeromq_comes_later : Cluster::backend == Cluster::CLUSTER_BACKEND_BROKER;
@endif

# With a backend loaded Zeek never exits by itself, so one is started only for packets.
const needs_backend = lacks_backend && ! Cluster::is_enabled() && ( offline || has_argument(/-[abCdDFPQSW]*i.*|--iface.*/) );
const sockets = needs_backend ? find_sockets(offline) : Sockets();

@if ( sockets$stem != "" || zeromq_comes_later )
@if ( Version::number >= 80100 )
@load frameworks/cluster/backend/zeromq
@else
@load frameworks/cluster/backend/zeromq/connect
@endif
@endif

module Nidplug;

@if ( sockets$stem != "" )
redef Cluster::Backend::ZeroMQ::connect_xpub_endpoint = fmt("ipc://%s.flows", Nidplug::sockets$stem);
redef Cluster::Backend::ZeroMQ::connect_xsub_endpoint = fmt("ipc://%s.answers", Nidplug::sockets$stem);

# The backend's own handlers greet a cluster's other nodes, and end Zeek if a handshake fails.
event zeek_init()
	{
	if ( ! Cluster::Backend::ZeroMQ::run_proxy_thread )
		disable_module_events("Cluster::Backend::ZeroMQ");
	}
@endif

module Nidplug;

const speaks_zeromq = Cluster::backend == Cluster::CLUSTER_BACKEND_ZEROMQ && Cluster::event_serializer == Cluster::EVENT_SERIALIZER_BROKER_BIN_V1;

export {
	## Whether this process sends flows to the engine. Only those that see packets do.
	const linked = speaks_zeromq && ( ! Cluster::is_enabled() || Cluster::local_node_type() == Cluster::WORKER ) && sockets$problem == "" && getenv("ZEEKCTL_CHECK_CONFIG") == "" && getenv("ZEEKCTL_DISABLE_LISTEN") == "";
}

event zeek_init()
	{
	if ( sockets$problem != "" )
		Reporter::warning(fmt("nidplug: going on without the engine: %s", sockets$problem));
	else if ( ! speaks_zeromq && ( reading_live_traffic() || reading_traces() ) )
		Reporter::warning(fmt("nidplug: no live link, which needs the ZeroMQ backend with its default serializer, not %s with %s; use `nidplug run --watch` on the log folder instead",
		    Cluster::backend, Cluster::event_serializer));
	}
