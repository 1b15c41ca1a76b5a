// All that the page says of one incident.

const MOST_OTHERS = 8;

const section = (title, ...body) => element("section", element("h3", title), body);
const link = (incident, ...text) => Object.assign(element("a", text), { href: `#${incident.id}` });

function badge(score, alerted) {
  const made = element(`span.badge.${alerted ? "alert" : "lead"}`, score.toFixed(2), alerted && " !");
  return Object.assign(made, { title: alerted ? "Alert" : "Lead" });
}

function copyable(title, text) {
  const code = element("code", text);
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText(text);
      fill(copy, "Copied");
    } catch {
      getSelection().selectAllChildren(code); // a page may be denied the clipboard
      fill(copy, "Ctrl-C");
    }
    setTimeout(() => fill(copy, "Copy"), 2000);
  });
  copy.ariaLabel = `Copy: ${title}`;
  return element("div.copyable", element("span.muted", title), code, copy);
}

function facts(one) {
  const pairs = [
    ["Count", number(one.flows)],
    ["Over", duration(one.end - one.start)],
    ["Every", one.rhythm],
    ["Sent", one.sent && volume(one.sent)],
    ["Shared by", one.sharing && counted(one.sharing, "host")],
    ["First seen", about.has_history && one.dst && utc(one.firstSeen).slice(0, 16)],
  ].filter(([, value]) => value);
  return element(
    "dl",
    pairs.map(([name, value]) => element("div", element("dt", name), element("dd", value))),
  );
}

function table(headings, rows) {
  const line = (tag, cells) =>
    element(
      "tr",
      cells.map((cell) => element(tag, cell)),
    );
  return element(
    "table",
    line("th", headings),
    rows.map((cells) => line("td", cells)),
  );
}

const andMore = (count) => count > 0 && element("p.muted", `and ${number(count)} more`);

function peersOf(one) {
  const rows = one.peers.map(([dst, name, port, flows]) => [endpoint(dst, port), name, number(flows)]);
  const more = andMore(one.peerCount - rows.length);
  return rows.length > 0 && section("Peers, busiest first", table(["Address", "Name", "Flows"], rows), more);
}

function others(title, some) {
  const line = (one) =>
    element(
      "li",
      badge(one.score, one.alerted),
      link(one, `${words(one.behaviour)}: ${one.host}, ${one.otherEnd}`),
    );
  const list = element("ul.others", some.slice(0, MOST_OTHERS).map(line));
  return some.length > 0 && section(title, list, andMore(some.length - MOST_OTHERS));
}

function evidenceOf({ evidence, uids, model }) {
  const numbers = Object.entries(evidence).map(([name, value]) => [words(name), number(value)]);
  const rows = [...numbers, ["judge", model], ["first uids", uids.join(" ")]];
  return element("details", element("summary", "The numbers behind it"), table([], rows));
}

function describe(one) {
  const { details } = one;
  const sampled = details?.points.length;
  const place = one.name ?? one.dst;
  const elsewhere = incidents.filter(
    (it) => place && (it.name ?? it.dst) === place && it.owner !== one.owner,
  );
  const status = one.alerted ? `Alert, ${one.severity}` : "Lead";
  const line = [status, words(one.label), one.technique, hasSensors && one.sensor].filter(Boolean);
  const reasons = one.reasons.filter((reason) => !(one.doubt && reason.endsWith(one.doubt)));
  const capped = `Only the best ${number(about.most_detailed)} have plots and filters here. nidplug show has this one's.`;
  return [
    element(
      "p.kind",
      badge(one.score, one.alerted),
      element("b", words(one.behaviour)),
      element("span.muted", line.join(" · ")),
      link(one, `#${one.id.slice(0, 7)}`),
    ),
    element("h2", `${one.src ?? "many sources"} → ${one.target}`),
    element(
      "p.muted",
      one.name && one.dst && `at ${endpoint(one.dst, one.port)}, `,
      one.proto && `${one.proto}, `,
      `${utc(one.start)} to ${utc(one.end)} UTC`,
    ),
    facts(one),
    one.doubt && element("p.notice", `No alert, since ${one.doubt}.`),
    element(
      "ul.reasons",
      reasons.map((reason) => element("li", reason)),
    ),
    one.examples.length > 0 &&
      section(
        "Names that it asked for",
        element(
          "ul.names",
          one.examples.map((name) => element("li", name)),
        ),
      ),
    details ? plotsOf(one, details) : element("p.notice", capped),
    sampled > 0 &&
      sampled < one.flows &&
      element("p.muted", `The plots show ${sampled} of ${number(one.flows)}.`),
    section(
      "Next",
      copyable("Look closer", `nidplug show ${one.id} ${about.arguments}`),
      copyable("If ordinary", `nidplug allow ${one.id} ${about.arguments}`),
    ),
    peersOf(one),
    others(
      "This host's other incidents",
      one.owner.incidents.filter((it) => it !== one),
    ),
    others("Other hosts' incidents with this destination", elsewhere),
    details &&
      section(
        "Its rows in other tools",
        Object.entries(details.filters).map((pair) => copyable(...pair)),
      ),
    details && evidenceOf(details),
  ];
}
