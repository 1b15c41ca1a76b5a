// The incidents and hosts, from the page's blocks of JSON.

const blocks = (kind) => [...document.querySelectorAll(`script[data-kind=${kind}]`)];
const parsed = (kind) => blocks(kind).flatMap((block) => JSON.parse(block.textContent));

class Incident {
  constructor(values, rank) {
    // In the order of _summary in incident_page.py.
    // prettier-ignore
    [
      this.id, this.alerted, this.score, this.severity, this.label, this.behaviour,
      this.technique, this.host, this.sensor, this.src, this.dst, this.name, this.port, this.proto,
      this.flows, this.start, this.end, this.firstSeen, this.sharing,
      this.period, this.jitter, this.sent,
      this.reasons, this.doubt, this.examples, this.peerCount, this.peers,
    ] = values;
    this.rank = rank;
    this.owner = hostsByKey.get(`${this.host} ${this.sensor}`);
    this.owner.incidents.push(this);
  }

  get target() {
    return this.name ?? endpoint(this.dst ?? "many", this.port);
  }

  get otherEnd() {
    return this.host === this.src ? this.target : `from ${this.src ?? "many"}`;
  }

  get rhythm() {
    if (!this.period) return "";
    return `${duration(this.period)} ±${Math.round(Math.min(this.jitter, 0.99) * 100)}%`;
  }

  // What a search looks in.
  get text() {
    // prettier-ignore
    return (this.joined ??= [
      this.id, this.host, this.sensor, this.src, this.dst && endpoint(this.dst, this.port), this.name,
      this.label, this.behaviour, this.technique, this.severity, this.reasons, this.examples, this.peers,
    ].join(" ").toLowerCase());
  }

  // Undefined for those that the page has no room for.
  get details() {
    const block = detailBlocks[Math.floor(this.rank / about.block)];
    return block && (block.parsed ??= JSON.parse(block.textContent))[this.rank % about.block];
  }
}

const [about] = parsed("about");
const detailBlocks = blocks("details");
const hosts = parsed("hosts").map(([host, sensor, score]) => ({ host, sensor, score, incidents: [] }));
const hostsByKey = new Map(hosts.map((host) => [`${host.host} ${host.sensor}`, host]));
const incidents = parsed("incidents").map((values, rank) => new Incident(values, rank));
const hasSensors = hosts.some((host) => host.sensor !== hosts[0].sensor);
const whole = {
  start: incidents.reduce((least, one) => Math.min(least, one.start), Infinity),
  end: incidents.reduce((most, one) => Math.max(most, one.end), -Infinity),
};
