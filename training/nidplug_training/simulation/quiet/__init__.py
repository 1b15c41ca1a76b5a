"""Quiet attacks and their look-alikes, as all of Zeek's logs show them. No packet is sent.

logs = Logs(np.random.default_rng(1), span=4 * 3600)  # or Logs.within(rng, Background(real_folder))
truth = beacon(logs, "10.1.2.20", period=60, jitter=0.2, over="tls")
lookalikes.updater(logs, "10.1.2.21")
logs.write(folder)
"""

from nidplug_training.simulation.quiet import lookalikes
from nidplug_training.simulation.quiet.background import Background
from nidplug_training.simulation.quiet.beacons import beacon
from nidplug_training.simulation.quiet.logins import guessing, spraying, web_scan
from nidplug_training.simulation.quiet.logs import Logs, Truth
from nidplug_training.simulation.quiet.tunnels import dns_tunnel, generated_names, icmp_tunnel
from nidplug_training.simulation.quiet.uploads import upload

__all__ = [
    "Background",
    "Logs",
    "Truth",
    "beacon",
    "dns_tunnel",
    "generated_names",
    "guessing",
    "icmp_tunnel",
    "lookalikes",
    "spraying",
    "upload",
    "web_scan",
]
