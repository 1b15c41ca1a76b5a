// The two lists, their filters and order, and the address bar's #id.

const addressKey = (host) => host.replace(/[0-9a-f]+/g, (part) => part.padStart(4, "0"));

// A first click sorts by `key` upwards, or with `down` downwards.
const COLUMNS = [
  { title: "Score", key: (one) => -one.rank, down: true, cell: (one) => badge(one.score, one.alerted) },
  { title: "Host", key: (one) => addressKey(one.host), cell: (one) => one.host },
  { title: "Target", key: (one) => one.otherEnd, cell: (one) => one.otherEnd },
  { title: "What", key: (one) => one.behaviour, cell: (one) => [dot(one.label), words(one.behaviour)] },
  { title: "Count", key: (one) => one.flows, down: true, cell: (one) => brief(one.flows) },
  {
    title: "Over",
    key: (one) => one.end - one.start,
    down: true,
    cell: (one) => duration(one.end - one.start),
  },
  { title: "Every", key: (one) => one.period, cell: (one) => one.rhythm },
  { title: "Sent", key: (one) => one.sent, down: true, cell: (one) => (one.sent ? volume(one.sent) : "") },
  { title: "Share", key: (one) => one.sharing, cell: (one) => one.sharing },
  { title: "Start", key: (one) => one.start, cell: (one) => utc(one.start).slice(5, 16) },
];
if (about.has_history) {
  COLUMNS.push({
    title: "First",
    key: (one) => one.firstSeen,
    down: true,
    cell: (one) => utc(one.firstSeen).slice(5, 10),
  });
}
const view = {
  column: COLUMNS[0],
  down: true,
  sorted: incidents,
  host: null,
  chosen: null,
  matching: new Set(),
};

const dot = (label) => element(`i.dot.${colourOf(label)}`);
const isMatching = (one) => view.matching.has(one);
const isListed = (one) => isMatching(one) && (!view.host || one.owner === view.host);

function tally(some) {
  const alerts = some.filter((one) => one.alerted).length;
  return `${counted(alerts, "alert")} and ${counted(some.length - alerts, "lead")}`;
}

function hostRow(host) {
  const some = host.incidents.filter(isMatching);
  const behaviours = [...new Set(some.map((one) => words(one.behaviour)))].join(", ");
  const row = element(
    "div.host",
    element(
      "span",
      badge(
        host.score,
        host.incidents.some((one) => one.alerted),
      ),
    ),
    element(
      "span",
      host.host,
      hasSensors && element("span.muted", ` ${host.sensor?.split("/").at(-1) ?? ""}`),
    ),
    element("span", behaviours, some.length > 1 && element("span.muted", ` (${number(some.length)})`)),
    timeline(some),
  );
  return Object.assign(row, { title: printable(`${host.host} on ${host.sensor}: ${tally(some)}`) });
}

const hostList = new List(byId("hosts"), {
  draw: hostRow,
  isChosen: (host) => host === view.host,
  onPick: (host) => pickHost(host === view.host ? null : host),
});
const incidentList = new List(byId("incidents"), {
  draw: (one) =>
    element(
      "div.incident",
      COLUMNS.map((column) => element("span", column.cell(one))),
    ),
  isChosen: (one) => one === view.chosen,
  onPick: pick,
  onMove: pick,
});

function choose(one) {
  view.chosen = one;
  const nothing = incidents.length ? "Nothing matches." : "No alerts and no leads.";
  fill(byId("detail"), one ? describe(one) : element("p.muted", nothing)).scrollTop = 0;
  incidentList.paint();
}

function pick(one) {
  choose(one);
  history.replaceState(null, "", one ? `#${one.id}` : "#");
}

function listIncidents() {
  const shown = view.sorted.filter(isListed);
  fill(byId("count"), tally(shown));
  fill(byId("all-hosts"), view.host && `Only ${view.host.host} ✕`).hidden = !view.host;
  if (!shown.includes(view.chosen)) (view.chosen ? pick : choose)(shown[0]);
  incidentList.show(shown);
}

function pickHost(host) {
  view.host = host;
  hostList.paint();
  listIncidents();
}

function tests() {
  const [search, status, behaviour, time] = ["search", "status", "behaviour", "time"].map(
    (id) => byId(id).value,
  );
  const [field, seconds] = time.split(" ");
  const terms = search.toLowerCase().match(/\S+/g) ?? [];
  return [
    status && ((one) => one.alerted === (status === "alerts")),
    behaviour && ((one) => one.behaviour === behaviour),
    time && ((one) => one[field] >= whole.end - seconds),
    ...terms.map((term) =>
      /^-./.test(term) ? (one) => !one.text.includes(term.slice(1)) : (one) => one.text.includes(term),
    ),
  ].filter(Boolean);
}

function filter() {
  const wanted = tests();
  view.matching = new Set(incidents.filter((one) => wanted.every((test) => test(one))));
  const shown = hosts.filter((host) => host.incidents.some(isMatching));
  if (!shown.includes(view.host)) view.host = null;
  fill(byId("host-count"), `${number(shown.length)}, by all their evidence`);
  hostList.show(shown);
  listIncidents();
}

function clear() {
  for (const control of byId("filters").querySelectorAll("input, select")) control.value = "";
  view.host = null;
  filter();
}

function markOrder() {
  for (const { heading, title } of COLUMNS) {
    fill(heading, title, heading === view.column.heading && (view.down ? " ↓" : " ↑"));
  }
}

// Those with no value come last, either way.
function sortBy(column) {
  view.down = column === view.column ? !view.down : Boolean(column.down);
  view.column = column;
  const [keys, sign] = [incidents.map(column.key), view.down ? -1 : 1];
  const compare = (a, b) => (a == null) - (b == null) || sign * ((a > b) - (a < b));
  view.sorted = incidents.toSorted((a, b) => compare(keys[a.rank], keys[b.rank]));
  markOrder();
  pick(view.sorted.find(isListed));
  listIncidents();
}

// The address may hold an id, or the start of only one.
function followLink() {
  const start = location.hash.slice(1).toLowerCase();
  if (!start) return;
  const found = incidents.filter((one) => one.id.startsWith(start));
  if (found.length !== 1) {
    choose(null);
    const problem = found.length ? "Several ids here start" : "No id here starts";
    fill(byId("detail"), element("p.notice", `${problem} with ${start}.`));
    return;
  }
  choose(found[0]);
  if (!incidentList.items.includes(found[0])) clear();
  incidentList.moveTo(incidentList.items.indexOf(found[0]));
}

function drawFrame() {
  const option = (value, text) => Object.assign(element("option", text), { value });
  const distinct = (field) => [...new Set(incidents.map((one) => one[field]))].sort();
  byId("behaviour").append(...distinct("behaviour").map((name) => option(name, words(name))));
  for (const [field, verb] of [
    ["end", "Active"],
    ["firstSeen", about.has_history ? "New" : "Started"],
  ]) {
    for (const [name, seconds] of [
      ["hour", 3600],
      ["day", 86400],
      ["week", 7 * 86400],
    ]) {
      byId("time").append(option(`${field} ${seconds}`, `${verb} in last ${name}`));
    }
  }
  fill(
    byId("columns"),
    COLUMNS.map((column) => (column.heading = button("", () => sortBy(column)))),
  );
  markOrder();
  fill(
    byId("legend"),
    distinct("label").map((label) => element("span", dot(label), words(label))),
  );
  const ends = incidents.length ? [whole.start, whole.end] : [];
  fill(
    byId("axis"),
    ends.map((time) => element("span", tick(time, whole.end - whole.start))),
  );
  const times = ends.length ? `, ${ends.map((time) => utc(time).slice(0, 16)).join(" to ")} UTC` : "";
  const capped =
    incidents.length > about.most_detailed && ` The best ${number(about.most_detailed)} have plots.`;
  fill(
    byId("summary"),
    element("b", tally(incidents)),
    ` on ${counted(hosts.length, "host")}${times}. `,
    about.note,
    capped,
  );
  byId("hosts").style.height = `${Math.min(hosts.length, 8) * ROW_HEIGHT}px`;
}

function listen() {
  const [form, root] = [byId("filters"), document.documentElement];
  form.oninput = filter;
  form.onreset = clear;
  form.onsubmit = (event) => {
    event.preventDefault();
    incidentList.box.focus();
  };
  byId("all-hosts").onclick = () => pickHost(null);
  byId("theme").onclick = () => {
    const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.style.colorScheme = (root.style.colorScheme || usual) === "dark" ? "light" : "dark";
  };
  addEventListener("hashchange", followLink);
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") clear();
    if (event.key === "/" && event.target !== byId("search")) {
      event.preventDefault();
      byId("search").select();
      byId("search").focus();
    }
  });
}

drawFrame();
listen();
filter();
followLink();
incidentList.box.focus({ preventScroll: true });
