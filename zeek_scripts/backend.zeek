##! Decides whether this process can reach the nidplug engine, and starts Zeek's
##! ZeroMQ backend where no backend runs. A cluster's own choice is never changed.

@load base/frameworks/cluster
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

# With a backend loaded Zeek never exits by itself, so one is started only for packets.
const needs_backend = Cluster::backend == Cluster::CLUSTER_BACKEND_NONE && ! Cluster::is_enabled() && ( offline || has_argument(/-[abCdDFPQSW]*i.*|--iface.*/) );
const sockets = needs_backend ? find_sockets(offline) : Sockets();

@if ( sockets$stem != "" )
@load frameworks/cluster/backend/zeromq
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
	const linked = speaks_zeromq && ( ! Cluster::is_enabled() || Cluster::local_node_type() == Cluster::WORKER ) && getenv("ZEEKCTL_CHECK_CONFIG") == "" && getenv("ZEEKCTL_DISABLE_LISTEN") == "";
}

event zeek_init()
	{
	if ( sockets$problem != "" )
		Reporter::warning(fmt("nidplug: going on without the engine: %s", sockets$problem));
	else if ( ! speaks_zeromq && ( reading_live_traffic() || reading_traces() ) )
		Reporter::warning(fmt("nidplug: no live link, which needs the ZeroMQ backend with its default serializer, not %s with %s; use `nidplug run --watch` on the log folder instead",
		    Cluster::backend, Cluster::event_serializer));
	}
