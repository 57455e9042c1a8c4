// Draws what page.py packs. A clip is one episode of one dump; a frame is one of the steps that it keeps.
// Names come from users, so text only ever enters the page as text nodes.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { GROUPS, ACROSS, WRONG, MAX_EDGES, MAX_LABELLED_AGENTS, BOW } = data.style;
const INK = "#1c2430",
  SOFT = "#5f6b7a",
  LINE = "#dfe3e9",
  GRID = "#e9ecf1",
  FAINT = "#f7f8fa",
  ACCENT = "#2563c9",
  GREY = "#98a2b0";
const STEP_MS = 110,
  SHORTEST_PLAY_MS = 4000,
  MAX_ARROWS = 120,
  MAX_TABLE_GROUPS = 8,
  OPEN_CLIPS = 16;
const ARRAY_TYPES = { u1: Uint8Array, i2: Int16Array, f4: Float32Array };
// For each role: its sign, its corners, their turn and their reach.
const SHAPES = [
  ["○", 0],
  ["□", 4, 0.5, 1.27],
  ["◇", 4, 0, 1.3],
  ["△", 3, 0, 1.55],
  ["▽", 3, 0.5, 1.55],
];
const LINES = {
  test_return_mean: ["return", ACCENT],
  test_return_muted_mean: ["with every edge cut", GREY],
  density: ["all", GREY],
  density_within: ["within groups", GROUPS[0]],
  density_across: ["across", ACROSS],
  precision: ["edges that are right", ACCENT],
  recall: ["right edges found", GROUPS[1]],
  role_agreement: ["groups match roles", GROUPS[2]],
};
const DENSITIES = ["density_within", "density_across", "density"];
const AGREEMENTS = ["precision", "recall", "role_agreement"];

// Small things

const range = (count) => Array.from({ length: count }, (_, index) => index);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const largest = (values, least) => values.reduce((most, value) => (value > most ? value : most), least);
const nearest = (items, distance) =>
  items.reduce((best, item) => (distance(item) < distance(best) ? item : best), items[0]);
const groupColour = (group) => GROUPS[group % GROUPS.length];
const channels = (colour) => [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));
const percent = (share) =>
  share > 0 && share < 0.0095 ? `${(100 * share).toPrecision(1)}%` : `${Math.round(100 * share)}%`;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const number = (value) => (value && Math.abs(value) < 0.001 ? value.toExponential(0) : compact(value));

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function coloured(tag, style, text) {
  const element = make(tag, {}, text);
  Object.assign(element.style, style);
  return element;
}

// Replaces only the nodes that differ: laying out and painting the rest again would slow each frame.
function update(parent, nodes) {
  if (nodes.length !== parent.childNodes.length) return parent.replaceChildren(...nodes);
  nodes.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (old.cloneNode().isEqualNode(node.cloneNode())) update(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
}

function write(pen, text, x, y, align = "center", colour = SOFT) {
  Object.assign(pen, { textAlign: align, fillStyle: colour }).fillText(text, x, y);
}

function stroke(pen, points, colour, width = 1) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: width }).beginPath();
  for (const point of points) pen.lineTo(...point);
  pen.stroke();
}

function disc(pen, x, y, radius, colour) {
  Object.assign(pen, { fillStyle: colour }).beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fill();
}

// Clips and frames

const opened = new Map();

function open(clip) {
  const inflate = async ([name, [type, text]]) => {
    const binary = atob(text),
      bytes = new Uint8Array(binary.length);
    for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
    const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
    return [name, new ARRAY_TYPES[type](await new Response(stream).arrayBuffer())];
  };
  if (!opened.has(clip)) {
    if (opened.size === OPEN_CLIPS) opened.delete(opened.keys().next().value);
    const arrays = Promise.all(Object.entries(clip.arrays).map(inflate)).then(Object.fromEntries);
    opened.set(
      clip,
      arrays.then((arrays) => new Clip(clip, arrays)),
    );
  }
  return opened.get(clip);
}

class Clip {
  constructor(packed, arrays) {
    Object.assign(this, packed, { arrays, frames: Math.ceil(packed.steps / packed.stride) });
    this.roles = [...new Set(arrays.roles)].filter((role) => role >= 0).sort((a, b) => a - b);
    this.top = { rates: largest(arrays.rates ?? [], 0), kl: largest(arrays.kl ?? [], 0) };
  }

  frame(index) {
    const frame = { index, step: index * this.stride };
    for (const [name, array] of Object.entries(this.arrays)) {
      const size = array.length / this.frames;
      frame[name] = array.subarray(index * size, (index + 1) * size);
    }
    frame.living = range(this.agents).filter((agent) => frame.groups[agent] >= 0);
    return frame;
  }

  // A frame's weights [N * N] in one layer, or with -1 the largest of any.
  weights(frame, layer) {
    const size = this.agents ** 2;
    if (layer >= 0 && layer < this.layers) return frame.weights.subarray(layer * size, (layer + 1) * size);
    const most = new Uint8Array(size);
    for (let start = 0; start < frame.weights.length; start += size) {
      for (let pair = 0; pair < size; pair++) most[pair] = Math.max(most[pair], frame.weights[start + pair]);
    }
    return most;
  }

  // For each layer and pair, the share of the frames with both alive in which the edge is on.
  get shares() {
    const { agents } = this;
    return (this.cachedShares ??= range(this.layers).map((layer) => {
      const on = new Float32Array(agents ** 2),
        together = new Float32Array(agents ** 2);
      for (const index of range(this.frames)) {
        const frame = this.frame(index),
          weights = this.weights(frame, layer);
        for (const row of frame.living) {
          for (const column of frame.living) {
            together[row * agents + column]++;
            on[row * agents + column] += weights[row * agents + column] > 0;
          }
        }
      }
      return on.map((count, pair) => count / (together[pair] || 1));
    }));
  }
}

// One run at the chosen moment: everything that its cards draw from.
class Moment {
  constructor(run, dump, clip, focus) {
    const frame = clip.frame(Math.min(Math.floor(byId("step").value / clip.stride), clip.frames - 1));
    const keys = { group: frame.groups, role: frame.roles }[byId("order").value];
    const order = [...frame.living].sort((a, b) => (keys ? keys[a] - keys[b] : 0) || a - b);
    const truth = byId("errors").checked && clip.layers ? frame.truth : undefined;
    Object.assign(this, { run, dump, clip, frame, keys, order, truth, any: clip.weights(frame, -1) });
    this.focus = frame.groups[focus] >= 0 ? focus : undefined;
  }

  edgeColour(receiver, sender) {
    const { groups } = this.frame;
    if (this.truth && !this.truth[receiver * this.clip.agents + sender]) return WRONG;
    return groups[receiver] === groups[sender] ? groupColour(groups[sender]) : ACROSS;
  }

  missed(pair) {
    return this.truth?.[pair] && !this.any[pair];
  }

  describe(agent) {
    const { frame, clip, any } = this,
      count = (pair) => frame.living.filter((other) => any[pair(other)]).length;
    const kinds = [
      `Agent ${agent}`,
      clip.grouped && `group ${frame.groups[agent]}`,
      frame.roles && `role ${frame.roles[agent]}`,
    ];
    const lines = [
      kinds.filter(Boolean).join(", "),
      clip.layers &&
        `hears ${count((other) => agent * clip.agents + other)}, is heard by ${count((other) => other * clip.agents + agent)}`,
      frame.rates && `message rate ${number(frame.rates[agent])} nats`,
    ];
    return { agent, tip: lines.filter(Boolean).join("\n") };
  }
}

// Cards. `draw` paints one, and returns its note, its key and a function that says what lies at a point.
// A `still` one shows nothing of the step, so it is painted again only for another dump.

class Card {
  constructor(column, title, draw, still = false) {
    Object.assign(this, {
      draw,
      still,
      canvas: make("canvas", { role: "img", ariaLabel: title }),
      note: make("span"),
    });
    Object.assign(this, {
      key: make("div", { className: "key" }),
      blocks: make("div", { className: "blocks" }),
    });
    this.element = make(
      "figure",
      {},
      make("figcaption", {}, title, this.note),
      this.canvas,
      this.key,
      this.blocks,
    );
    const find = (event) => this.at?.(event.offsetX, event.offsetY) ?? {};
    this.canvas.onpointermove = (event) => {
      const found = find(event);
      if (event.buttons) found.seek?.();
      column.point(found, event);
    };
    this.canvas.onpointerdown = (event) => {
      const found = find(event);
      found.seek ? found.seek() : column.pin(found.agent);
    };
    this.canvas.onpointerleave = () => column.point({});
    new ResizeObserver(([entry]) => {
      Object.assign(this, { size: entry.contentRect, dump: undefined });
      refresh();
    }).observe(this.canvas);
  }

  paint(moment) {
    const { canvas, size } = this,
      pen = canvas.getContext("2d");
    if (!size?.width || (this.still && this.dump === moment.dump)) return;
    const [width, height] = [size.width, size.height].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, {
      font: "10px system-ui, Helvetica, Arial, sans-serif",
      textBaseline: "middle",
      lineJoin: "round",
    });
    const { note = "", key = [], blocks = [], at } = this.draw(pen, size, moment);
    Object.assign(this, { at, dump: moment.dump });
    const entry = ([text, color, mark = "●"]) =>
      make("span", {}, color ? coloured("i", { color }, mark) : "", text);
    update(this.note, [new Text(note)]);
    update(this.key, key.filter(Boolean).map(entry));
    update(this.blocks, blocks);
  }
}

function drawGround(pen, width, [left, bottom, side]) {
  const spacing = 2 ** Math.ceil(Math.log2(side / 12)),
    scale = width / side;
  for (const count of range(13)) {
    const [x, y] = [left, bottom].map(
      (start) => ((Math.ceil(start / spacing) + count) * spacing - start) * scale,
    );
    stroke(
      pen,
      [
        [x, 0],
        [x, width],
      ],
      GRID,
    );
    stroke(
      pen,
      [
        [0, width - y],
        [width, width - y],
      ],
      GRID,
    );
  }
}

// An edge bows to its left, so that the two directions, and edges along one rank of agents, stay apart.
function drawEdge(pen, [fromX, fromY], [x, y], colour, arrowGap) {
  const bendX = (fromX + x) / 2 + BOW * (y - fromY),
    bendY = (fromY + y) / 2 - BOW * (x - fromX);
  const length = Math.hypot(x - bendX, y - bendY) || 1,
    dx = (x - bendX) / length,
    dy = (y - bendY) / length;
  const back = (along, across = 0) => [x - dx * along - dy * across, y - dy * along + dx * across];
  const arrow = arrowGap && length > arrowGap;
  Object.assign(pen, { strokeStyle: colour, lineWidth: arrowGap ? 1.3 : 1 / devicePixelRatio }).beginPath();
  pen.moveTo(fromX, fromY);
  pen.quadraticCurveTo(bendX, bendY, ...back(arrow ? arrowGap : 0));
  pen.stroke();
  if (arrow) stroke(pen, [back(arrowGap + 5, 2.6), back(arrowGap), back(arrowGap + 5, -2.6)], colour, 1.3);
}

function drawAgent(pen, [x, y], radius, role, colour) {
  const [, corners, turn, reach] = SHAPES[Math.max(role, 0) % SHAPES.length];
  if (!corners) return disc(pen, x, y, radius, colour);
  Object.assign(pen, { fillStyle: colour }).beginPath();
  for (const corner of range(corners)) {
    const angle = (2 * Math.PI * (corner + turn)) / corners;
    pen.lineTo(x + reach * radius * Math.sin(angle), y - reach * radius * Math.cos(angle));
  }
  pen.fill();
}

function drawField(pen, { width }, moment) {
  const { clip, frame, focus, truth } = moment,
    { agents } = clip;
  const view = frame.positions ? byId("view").value : "ring",
    placed = view !== "ring";
  const square = { close: clip.closeUps?.[frame.index], field: clip.field, ring: [-1.2, -1.2, 2.4] }[view];
  const screen = (index, agent) => {
    const [left, bottom, side] = square,
      start = 2 * (index * agents + agent);
    const [x, y] = placed ? clip.arrays.positions.subarray(start, start + 2) : clip.ring[agent];
    return [((x - left) / side) * width, (1 - (y - bottom) / side) * width];
  };
  const points = range(agents).map((agent) => screen(frame.index, agent));
  const radius = clamp(width / (placed ? 9 * Math.sqrt(agents) + 10 : Math.max(agents, 24)), 2.5, 13);
  Object.assign(pen, { fillStyle: FAINT }).fillRect(0, 0, width, width);
  if (placed) drawGround(pen, width, square);
  let fallen = false;
  for (const agent of range(agents).filter((agent) => frame.groups[agent] < 0)) {
    const last = range(frame.index).findLast((index) => clip.arrays.groups[index * agents + agent] >= 0);
    if (last !== undefined) write(pen, "×", ...screen(last, agent), "center", GREY);
    fallen ||= last !== undefined;
  }

  const weights = clip.weights(frame, +byId("layer").value),
    edges = [],
    missed = [];
  for (const receiver of frame.living) {
    for (const sender of frame.living) {
      if (focus !== undefined && receiver !== focus && sender !== focus) continue;
      if (weights[receiver * agents + sender]) edges.push([receiver, sender]);
      else if (moment.missed(receiver * agents + sender)) missed.push([receiver, sender]);
    }
  }
  // Scattering by the golden ratio keeps the same pairs from frame to frame, and favours no agent.
  const sample = (all) =>
    all.filter(([row, column]) => ((row * agents + column) * 0.618034) % 1 < MAX_EDGES / all.length);
  const drawn = sample(edges),
    arrowGap = drawn.length <= MAX_ARROWS ? radius + 3 : 0;
  pen.globalAlpha = clamp(5.5 / Math.sqrt(drawn.length), 0.2, 0.85);
  for (const [to, from] of drawn)
    drawEdge(pen, points[from], points[to], moment.edgeColour(to, from), arrowGap);
  pen.setLineDash([3, 3]);
  for (const [to, from] of sample(missed)) drawEdge(pen, points[from], points[to], WRONG, arrowGap);
  pen.setLineDash([]);
  pen.globalAlpha = 1;

  for (const agent of frame.living) {
    const [x, y] = points[agent],
      role = frame.roles?.[agent] ?? 0;
    drawAgent(pen, [x, y], radius + (agent === focus ? 2.5 : 1), role, agent === focus ? INK : "white");
    drawAgent(pen, [x, y], radius, role, groupColour(frame.groups[agent]));
    if (radius >= 6.5 && agents <= MAX_LABELLED_AGENTS) write(pen, agent, x, y + 0.5, "center", "white");
  }
  const members = (group) => frame.living.filter((agent) => frame.groups[agent] === group).length;
  const counts = [
    `${frame.living.length} alive`,
    clip.layers && `${edges.length.toLocaleString("en")} edge${edges.length === 1 ? "" : "s"}`,
  ];
  const roles = clip.roles.length > 1 ? clip.roles : [];
  return {
    note: counts.filter(Boolean).join(", "),
    key: [
      ...(clip.grouped ? clip.used.map((group) => [`G${group}: ${members(group)}`, groupColour(group)]) : []),
      roles.length && [`roles ${roles.map((role) => `${SHAPES[role % SHAPES.length][0]}${role}`).join(" ")}`],
      clip.layers && clip.used.length > 1 && ["across", ACROSS, "—"],
      truth && ["spurious", WRONG, "—"],
      truth && ["missed", WRONG, "- -"],
      fallen && ["fallen", GREY, "×"],
      !clip.layers && ["No graph: these agents don't communicate."],
      drawn.length < edges.length && [`${drawn.length.toLocaleString("en")} edges drawn.`],
    ],
    at(x, y) {
      const distance = (agent) => Math.hypot(points[agent][0] - x, points[agent][1] - y),
        agent = nearest(frame.living, distance);
      if (agent !== undefined && distance(agent) < radius + 8) return moment.describe(agent);
    },
  };
}

function drawMatrix(layer, pen, { width }, moment) {
  const { clip, frame, order, keys, truth, focus } = moment,
    { agents } = clip,
    count = order.length;
  if (layer >= clip.layers || !count) return {};
  const weights = clip.weights(frame, layer),
    shares = byId("mean").checked && clip.shares[layer];
  const labelled = width / count >= 13 && count <= MAX_LABELLED_AGENTS,
    margin = labelled ? 21 : 7;
  const side = width - margin - 1,
    cell = side / count,
    at = (rank) => margin + rank * cell;

  const image = new ImageData(count, count),
    colours = Object.fromEntries([...GROUPS, ACROSS, WRONG].map((c) => [c, channels(c)]));
  const missed = [];
  let on = 0,
    spurious = 0;
  order.forEach((receiver, row) =>
    order.forEach((sender, column) => {
      const pair = receiver * agents + sender,
        strength = shares ? shares[pair] : weights[pair] / 255;
      if (weights[pair]) on++;
      if (weights[pair] && truth && !truth[pair]) spurious++;
      if (moment.missed(pair)) missed.push([at(column), at(row)]);
      if (!strength) return;
      const pixel = 4 * (row * count + column);
      image.data.set(colours[moment.edgeColour(receiver, sender)], pixel);
      image.data[pixel + 3] = shares ? 20 + 235 * strength : 70 + 185 * strength;
    }),
  );
  const cells = new OffscreenCanvas(count, count);
  cells.getContext("2d").putImageData(image, 0, 0);
  Object.assign(pen, { fillStyle: FAINT, imageSmoothingEnabled: cell * devicePixelRatio < 1 }).fillRect(
    margin,
    margin,
    side,
    side,
  );
  pen.drawImage(cells, margin, margin, side, side);
  for (const rank of cell >= 8 ? range(count + 1) : []) {
    stroke(
      pen,
      [
        [at(rank), margin],
        [at(rank), margin + side],
      ],
      "white",
    );
    stroke(
      pen,
      [
        [margin, at(rank)],
        [margin + side, at(rank)],
      ],
      "white",
    );
  }
  Object.assign(pen, { strokeStyle: WRONG, lineWidth: Math.min(cell / 5, 1.5) });
  for (const [x, y] of missed) pen.strokeRect(x + cell / 4, y + cell / 4, cell / 2, cell / 2);

  let first = 0;
  order.forEach((agent, rank) => {
    pen.fillStyle = groupColour(frame.groups[agent]);
    pen.fillRect(at(rank), margin - 6, cell + 0.5, 4);
    pen.fillRect(margin - 6, at(rank), 4, cell + 0.5);
    if (labelled) {
      write(pen, agent, at(rank + 0.5), 7);
      write(pen, agent, 7, at(rank + 0.5));
    }
    if (keys && keys[agent] !== keys[order[rank + 1]]) {
      Object.assign(pen, {
        strokeStyle: keys === frame.groups ? groupColour(keys[agent]) : SOFT,
        lineWidth: 1.2,
      });
      pen.strokeRect(at(first), at(first), (rank + 1 - first) * cell, (rank + 1 - first) * cell);
      first = rank + 1;
    }
  });
  if (focus !== undefined) {
    pen.fillStyle = `${ACCENT}28`;
    pen.fillRect(margin, at(order.indexOf(focus)), side, cell);
    pen.fillRect(at(order.indexOf(focus)), margin, cell, side);
  }
  return {
    note: `${percent(on / (count * (count - 1) || 1))} on`,
    key: [
      [shares ? "Shade: share of steps on" : "Rows hear columns"],
      truth && [`${spurious} spurious`, WRONG, "■"],
      truth && [`${missed.length} missed`, WRONG, "□"],
    ],
    blocks: clip.grouped
      ? [
          blockTable(moment, layer, "Density of each block", frame.density, 1, percent),
          frame.kl && blockTable(moment, layer, "KL, nats an edge", frame.kl, clip.top.kl, number),
        ].filter(Boolean)
      : [],
    at(x, y) {
      const [sender, receiver] = [x, y].map((place) => order[Math.floor((place - margin) / cell)]);
      if (sender === undefined || receiver === undefined || sender === receiver) {
        return (sender ?? receiver) === undefined ? undefined : moment.describe(sender ?? receiver);
      }
      const pair = receiver * agents + sender;
      const lines = [
        `${sender} → ${receiver}: ${weights[pair] ? `weight ${((weights[pair] / 255) * clip.heaviest).toFixed(2)}` : "no edge"}`,
        `on in ${percent(clip.shares[layer][pair])} of the episode`,
        frame.truth && `${frame.truth[pair] ? "in" : "not in"} the right graph`,
      ];
      return { agent: sender, tip: lines.filter(Boolean).join("\n") };
    },
  };
}

function blockTable({ clip, frame }, layer, title, values, top, format) {
  const { used } = clip,
    few = used.length <= MAX_TABLE_GROUPS;
  const shown = range(used.length).filter((index) => few || frame.groups.includes(used[index]));
  if (shown.length > MAX_TABLE_GROUPS)
    return make("div", { className: "key" }, `${title}: too many groups for a table`);
  const head = (index) => coloured("th", { color: groupColour(used[index]) }, `G${used[index]}`);
  const cell = (row, column) => {
    const value = values[(layer * used.length + row) * used.length + column],
      shade = value / top || 0;
    const background = `rgb(${channels(row === column ? groupColour(used[row]) : ACROSS).join(" ")} / ${0.05 + 0.45 * shade})`;
    return Number.isFinite(value)
      ? coloured("td", { background }, format(value))
      : coloured("td", { color: GREY }, "–");
  };
  const rows = shown.map((row) => make("tr", {}, head(row), ...shown.map((column) => cell(row, column))));
  const corner = coloured("th", { width: "22px" }, "");
  return make("table", {}, make("caption", {}, title), make("tr", {}, corner, ...shown.map(head)), ...rows);
}

// The frame of a chart, and the functions from values to points and back.
function drawAxes(pen, { width, height }, [low, high], format) {
  const left = 36,
    right = width - 8,
    bottom = height - 16;
  const rough = (high - low || 1) / (height > 90 ? 4 : 2),
    power = 10 ** Math.floor(Math.log10(rough));
  const tick = power * [1, 2, 2.5, 5, 10].find((multiple) => multiple * power >= rough);
  const first = Math.floor(low / tick + 0.05),
    last = Math.max(Math.ceil(high / tick - 0.05), first + 1);
  const y = (value) => bottom - ((value / tick - first) / (last - first)) * (bottom - 6);
  for (let count = first; count <= last; count++) {
    stroke(
      pen,
      [left, right].map((x) => [x, Math.round(y(count * tick)) + 0.5]),
      LINE,
    );
    write(pen, format(count * tick || 0), left - 5, y(count * tick), "right");
  }
  return { left, right, bottom, y };
}

function drawRates(pen, size, moment) {
  const { frame, order, focus } = moment;
  if (!frame.rates) return {};
  const top = largest(
    columns.map(({ moment }) => moment.clip.top.rates),
    0,
  );
  const { left, right, bottom, y } = drawAxes(pen, size, [0, top], number),
    width = (right - left) / order.length;
  order.forEach((agent, rank) => {
    pen.fillStyle = agent === focus ? INK : groupColour(frame.groups[agent]);
    pen.fillRect(
      left + (rank + 0.1) * width,
      y(frame.rates[agent]),
      0.8 * width,
      bottom - y(frame.rates[agent]),
    );
    if (width >= 15) write(pen, agent, left + (rank + 0.5) * width, bottom + 9);
  });
  const at = (x) =>
    order.length && moment.describe(order[clamp(Math.floor((x - left) / width), 0, order.length - 1)]);
  return { note: "nats", at };
}

// `linesOf` gives a moment's lines as {name: [xs, ys]}. Every run's are measured, so that runs share their axes.
function drawLines({ linesOf, now, seek, format, note }, pen, size, moment) {
  const all = columns.flatMap(({ moment }) => Object.values(linesOf(moment))),
    lines = Object.entries(linesOf(moment));
  const values = all.flatMap(([, ys]) => ys),
    end = largest(
      all.map(([xs]) => xs.at(-1)),
      1,
    );
  const { left, right, bottom, y } = drawAxes(
    pen,
    size,
    [
      -largest(
        values.map((value) => -value),
        0,
      ),
      largest(values, 0),
    ],
    format,
  );
  const x = (value) => left + (value / end) * (right - left);
  for (const share of [0, 0.5, 1])
    write(
      pen,
      compact(Math.round(share * end)),
      x(Math.round(share * end)),
      bottom + 10,
      share < 1 ? "center" : "right",
    );
  stroke(
    pen,
    [
      [x(now(moment)), 2],
      [x(now(moment)), bottom],
    ],
    INK,
  );
  const indexAt = (xs, where) => nearest(range(xs.length), (index) => Math.abs(xs[index] - where));
  for (const [name, [xs, ys]] of lines) {
    Object.assign(pen, { strokeStyle: LINES[name][1], lineWidth: 1.6 }).beginPath();
    ys.forEach(
      (value, index) =>
        value !== null && pen[ys[index - 1] === null ? "moveTo" : "lineTo"](x(xs[index]), y(value)),
    );
    pen.stroke();
    const index = indexAt(xs, now(moment));
    if (ys[index] !== null) disc(pen, x(xs[index]), y(ys[index]), 2.8, LINES[name][1]);
  }
  return {
    note,
    key: lines.map(([name]) => [...LINES[name], "—"]),
    at(place) {
      const where = ((place - left) / (right - left)) * end;
      const read = ([name, [xs, ys]]) => [LINES[name][0], ys[indexAt(xs, where)]];
      const tip = lines
        .map(read)
        .map(([label, value]) => `${label}: ${value === null ? "–" : format(value)}`)
        .join("\n");
      return { tip, seek: () => seek(where) };
    },
  };
}

// The page

const lastDump = (run) => run.dumps.at(-1);
const dumpAt = (run, step) => nearest(run.dumps, (dump) => Math.abs(dump.t_env - step));
// The training slider stops wherever some run moves on to its next dump.
const stops = data.runs
  .flatMap((run) => run.dumps.map((dump) => dump.t_env))
  .sort((a, b) => a - b)
  .filter(
    (step, index, all) =>
      index + 1 === all.length || data.runs.some((run) => dumpAt(run, step) !== dumpAt(run, all[index + 1])),
  );

function move(id, value) {
  byId(id).value = value;
  refresh();
}

const linesWithValues = (names, line) =>
  Object.fromEntries(
    names.map((name) => [name, line(name)]).filter(([, [, ys]]) => ys.some((value) => value !== null)),
  );
const overDumps =
  (names) =>
  ({ run }) =>
    linesWithValues(names, (name) => [
      run.dumps.map((dump) => dump.t_env),
      run.dumps.map((dump) => dump.numbers[name] ?? null),
    ]);
const overTraining = {
  note: "over training",
  still: true,
  now: ({ dump }) => dump.t_env,
  seek: (step) => move("stop", stops.indexOf(nearest(stops, (stop) => Math.abs(stop - step)))),
};
const CHARTS = [
  {
    title: "Density",
    note: "over the episode",
    format: percent,
    now: ({ frame }) => frame.step,
    seek: (step) => move("step", step),
    linesOf: ({ clip }) => linesWithValues(DENSITIES, (name) => [range(clip.steps), clip.series[name] ?? []]),
  },
  { title: "Test return", format: number, linesOf: ({ run }) => run.returns, ...overTraining },
  { title: "Density", format: percent, linesOf: overDumps(DENSITIES), ...overTraining },
  { title: "Agreement", format: percent, linesOf: overDumps(AGREEMENTS), ...overTraining },
];

class Column {
  constructor(run) {
    const clip = lastDump(run).clips[0];
    const has = (chart) => Object.values(chart.linesOf({ run, clip })).some(([xs]) => xs.length > 1);
    const agents = [
      new Card(this, "Agents", drawField),
      ...(clip.arrays.rates ? [new Card(this, "Message rate", drawRates)] : []),
    ];
    const layers = range(clip.layers).map(
      (layer) => new Card(this, `Layer ${layer + 1}`, drawMatrix.bind(null, layer)),
    );
    const charts = CHARTS.filter(has).map(
      (chart) => new Card(this, chart.title, drawLines.bind(null, chart), chart.still),
    );
    Object.assign(this, {
      run,
      cards: [...agents, ...layers, ...charts],
      when: make("p"),
      findings: make("div", { className: "findings" }),
    });
    const row = (className, cards) => make("div", { className }, ...cards.map((card) => card.element));
    const title = make("h1", {}, run.label, " ", make("span", {}, run.task && `on ${run.task}`));
    const heading = make("div", { className: "heading" }, title, this.when);
    const stage = row("stage", layers);
    stage.prepend(row("stack", agents));
    this.element = make("section", {}, heading, this.findings, stage, row("charts", charts));
  }

  async load() {
    const dump = dumpAt(this.run, stops[byId("stop").value]);
    return [
      dump,
      await open(dump.clips.find((clip) => clip.episode === +byId("episode").value) ?? dump.clips[0]),
    ];
  }

  show(dump, clip) {
    const { run } = this;
    if (dump !== this.moment?.dump) {
      const tile = ([name, value, beside, title]) =>
        make("div", { className: "finding", title }, name, make("b", {}, value), beside);
      this.findings.replaceChildren(...dump.findings.map(tile));
    }
    this.moment = new Moment(run, dump, clip, this.hovered ?? this.pinned);
    const remark =
      byId("step").value >= clip.steps
        ? " (its last)"
        : clip.stride > 1
          ? ` (1 in ${clip.stride} is kept)`
          : "";
    const parts = [
      dump.when,
      `episode ${clip.episode}, step ${this.moment.frame.step}${remark}`,
      run.settings,
    ];
    this.when.textContent = parts.filter(Boolean).join(" · ");
  }

  point({ agent, tip }, event) {
    const box = Object.assign(byId("tip"), { hidden: !tip, textContent: tip });
    if (tip) {
      box.style.left = `${Math.min(event.clientX + 14, innerWidth - box.offsetWidth - 20)}px`;
      box.style.top = `${Math.min(event.clientY + 16, innerHeight - box.offsetHeight - 4)}px`;
    }
    if (agent !== this.hovered) refresh();
    this.hovered = agent;
  }

  pin(agent) {
    this.pinned = agent === this.pinned ? undefined : agent;
    refresh();
  }
}

const main = document.querySelector("main");
let stale = false,
  painting = false;

// However many changes arrive, paint once for each frame of the screen.
async function refresh() {
  stale = true;
  if (painting) return;
  main.ariaBusy = painting = true;
  while (stale) {
    await new Promise(requestAnimationFrame);
    stale = false;
    const loaded = await Promise.all(columns.map((column) => column.load()));
    const step = byId("step");
    step.max = largest(
      loaded.map(([, clip]) => clip.steps - 1),
      0,
    );
    byId("step-text").value = `${step.value} of ${step.max}`;
    byId("stop-text").value = `${compact(stops[byId("stop").value])} steps`;
    byId("episode").disabled = loaded.every(([dump]) => dump.clips.length === 1);
    columns.forEach((column, index) => column.show(...loaded[index]));
    for (const { cards, moment } of columns) for (const card of cards) card.paint(moment);
  }
  main.ariaBusy = painting = false;
}

let timer;

function togglePlay() {
  const step = byId("step"),
    advance = () => move("step", (+step.value + 1) % (+step.max + 1));
  timer = timer
    ? clearInterval(timer)
    : setInterval(advance, Math.max(STEP_MS, SHORTEST_PLAY_MS / (+step.max + 1)));
  byId("play").textContent = timer ? "Pause" : "Play";
}

function setUpControls() {
  const clips = data.runs.flatMap((run) => lastDump(run).clips),
    layers = largest(
      clips.map((clip) => clip.layers),
      0,
    );
  const episodes = [...new Set(clips.map((clip) => clip.episode))].sort((a, b) => a - b);
  byId("episode").append(
    ...episodes.map((episode) => new Option(episode, episode, false, episode === data.episode)),
  );
  byId("layer").append(...range(layers).map((layer) => new Option(`layer ${layer + 1}`, layer)));
  Object.assign(byId("stop"), { max: stops.length - 1 }).value = stops.length - 1;
  byId("order").options[1].hidden = !clips.some((clip) => clip.arrays.roles);
  const useful = {
    stop: stops.length > 1,
    episode: episodes.length > 1,
    view: clips.some((clip) => clip.arrays.positions),
    layer: layers > 1,
    order: layers,
    mean: layers,
    errors: clips.some((clip) => clip.layers && clip.arrays.truth),
  };
  for (const [id, shown] of Object.entries(useful)) byId(id).parentElement.hidden = !shown;

  document.querySelector("header").oninput = refresh;
  byId("play").onclick = togglePlay;
  document.onkeydown = (event) => {
    const [id, change] =
      { ArrowLeft: ["step", -1], ArrowRight: ["step", 1], ArrowDown: ["stop", -1], ArrowUp: ["stop", 1] }[
        event.key
      ] ?? [];
    if (event.altKey || event.ctrlKey || event.metaKey || event.target.matches("select")) return;
    if (id && !event.target.matches("[type=range]")) move(id, +byId(id).value + change);
    else if (event.key === " " && !event.target.matches("button, [type=checkbox]")) togglePlay();
    else return;
    event.preventDefault();
  };
}

const columns = data.runs.map((run) => new Column(run));
document.title = `${data.runs.map((run) => run.label).join(" and ")} · hibcg`;
main.append(...columns.map((column) => column.element));
setUpControls();
refresh();
