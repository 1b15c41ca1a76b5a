@load ./options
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
