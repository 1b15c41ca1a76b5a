// Plots, as SVG. Their colours come from report.css.

const PLOT = { width: 500, height: 132, left: 62, right: 490, top: 8, bottom: 110 };
const CLASSES = ["Command_And_Control", "Exfiltration", "Scan", "Brute_Force", "Flood"];
const colourOf = (label) => `class-${CLASSES.indexOf(label) + 1}`;

// A time on an axis of this length.
function tick(seconds, length) {
  if (length < 10) return new Date(seconds * 1000).toISOString().slice(11, 23);
  if (length < 3600) return utc(seconds).slice(11);
  return length < 180 * 86400
    ? utc(seconds).slice(length < 12 * 3600 ? 11 : 5, 16)
    : utc(seconds).slice(0, 10);
}

// One lane for each class, over the time of the whole report. Leads are paler.
function timeline(some) {
  const lanes = [...new Set(some.map((one) => one.label))];
  const scale = 990 / (whole.end - whole.start || 1);
  const paths = new Map();
  for (const one of some) {
    const style = `${colourOf(one.label)} ${one.alerted ? "" : "faint"}`;
    const [left, width] = [(one.start - whole.start) * scale, Math.max((one.end - one.start) * scale, 10)];
    paths.set(
      style,
      `${paths.get(style) ?? ""}M${left} ${lanes.indexOf(one.label) + 0.1}h${width}v.8h${-width}z`,
    );
  }
  const frame = { class: "timeline", viewBox: `0 0 1000 ${lanes.length}`, preserveAspectRatio: "none" };
  return shape(
    "svg",
    frame,
    [...paths].map(([style, d]) => shape("path", { class: style, d })),
  );
}

// The least round number that is no less, in the unit that it will be written in.
function roundUp(value, label) {
  const [unit] = (label === duration && TIME_UNITS.find(([size]) => value >= 2 * size)) || [1];
  const power = unit * 10 ** Math.floor(Math.log10(value / unit));
  return power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value);
}

// `points` are [time, value]. With `clips`, values far above the rest are triangles at the top.
// `until` draws each point on to that time, `usual` is a dashed level, and `range` replaces an axis from zero.
function plot(incident, title, points, { label, clips, stems, until, usual, range }) {
  if (!points.length) return null;
  const { width, height, left, right, top, bottom } = PLOT;
  const values = points.map(([, value]) => value).sort((a, b) => a - b);
  const most = Math.min(values.at(-1), (clips && 3 * values[Math.floor(values.length * 0.75)]) || Infinity);
  const [low, high] = range ?? [0, roundUp(Math.max(most, usual ?? 0) * 1.05 || 1, label)];
  const start = Math.min(incident.start, points[0][0]);
  const length = Math.max(incident.end, points.at(-1)[0]) - start || 1;
  const x = (time) => left + 6 + ((time - start) / length) * (right - left - 12);
  const y = (value) => bottom - ((Math.min(value, high) - low) / (high - low || 1)) * (bottom - top);
  const rule = (value, style) => shape("path", { class: style, d: `M${left} ${y(value)}H${right}` });
  const levels = [low, (low + high) / 2, high].map((value) => [
    rule(value, "grid"),
    shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, label(value)),
  ]);
  const times = ["start", "middle", "end"].map((anchor, half) => {
    const time = start + (length * half) / 2;
    return shape("text", { x: x(time), y: height - 4, "text-anchor": anchor }, tick(time, length));
  });
  const marks = points.map(([time, value]) => {
    const hint = shape("title", {}, `${label(value)} at ${utc(time)}`);
    if (value > high) return shape("path", { class: "mark", d: `M${x(time)} ${top - 5}l4 8h-8z` }, hint);
    return [
      stems && shape("path", { class: "stem", d: `M${x(time)} ${bottom}V${y(value)}` }),
      until ? shape("path", { class: "stem", d: `M${x(time)} ${y(value)}H${x(until)}` }) : null,
      shape("circle", { class: "mark", cx: x(time), cy: y(value), r: 2.6 }, hint),
    ];
  });
  const said = `${title}: from ${label(values[0])} to ${label(values.at(-1))}`;
  const frame = { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": said };
  const picture = shape("svg", frame, levels, times, usual ? rule(usual, "usual") : null, marks);
  return element(`figure.${colourOf(incident.label)}`, element("figcaption", title), picture);
}

// Those that decide this incident, the most telling first.
function plotsOf(incident, { points, evidence }) {
  const series = (column, scale = 1) =>
    points
      .filter((point) => point[column] != null)
      .map((point) => [incident.start + point[0] / 1000, point[column] * scale]);
  const [gaps, sizes, ports, targets] = [series(1, 0.001), series(2), series(3), series(4)];
  const count = (value) => number(Math.round(value));
  if (ports.length) {
    const ends = targets.map(([, end]) => end);
    const address = (end) => `…${end >> 8}.${end & 255}`;
    const label = incident.peers[0]?.[0].includes(":") ? (end) => `…:${(end | 0).toString(16)}` : address;
    const range = [Math.min(...ends), Math.max(...ends)];
    const byPort = evidence.ports > 1 && plot(incident, "Ports tried", ports, { label: count });
    const byHost =
      evidence.hosts > 1 && plot(incident, "Targets, by their addresses' ends", targets, { label, range });
    if (byPort || byHost) return evidence.hosts > evidence.ports ? [byHost, byPort] : [byPort, byHost];
    // The points are an even sample of the flows.
    const total = ports.map(([time], at) => [time, ((at + 1) / ports.length) * incident.flows]);
    return [plot(incident, "Flows so far, estimated from a sample", total, { label: count })];
  }
  if (incident.flows === 1) {
    return [
      plot(incident, "Its one flow: bytes, and how long it was open", sizes, {
        label: volume,
        until: incident.end,
      }),
    ];
  }
  const isUpload = incident.label === "Exfiltration";
  const gapTitle = `Gap before each${incident.period ? ` (dashed: ${duration(incident.period)})` : ""}`;
  const both = [
    plot(incident, gapTitle, gaps, { label: duration, clips: true, usual: incident.period }),
    plot(incident, "Bytes in each", sizes, { label: volume, clips: !isUpload, stems: isUpload }),
  ];
  return isUpload ? both.reverse() : both;
}
