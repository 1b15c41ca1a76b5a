@load base/misc/version
@load ./options
@load ./types

# A parse error stops the sensor, so a Zeek that can't be served is shown nothing more.
@if ( Version::number >= 80000 )
@ifdef ( Cluster::CLUSTER_BACKEND_ZEROMQ )
@load ./backend
@load ./flows
@load ./notices

@if ( Nidplug::linked )
@load ./link
@load ./events
@load ./interim
@if ( Nidplug::offline )
@load ./offline
@endif
@endif
@endif
@endif

@ifndef ( Nidplug::linked )
event zeek_init()
	{
	Reporter::warning(fmt("nidplug: this package does nothing on Zeek %s, since it needs 8.0 or later with the ZeroMQ backend; use `nidplug run --watch` on the log folder instead",
	    Version::info$version_string));
	}
@endif
