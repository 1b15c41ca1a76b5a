// A list that draws only the rows in view, so that its length costs nothing.

const ROW_HEIGHT = 28; // pixels, as in report.css

class List {
  items = [];
  at = -1;

  // `draw` makes an item's row. `onPick` hears of a click or Enter, and `onMove` of the other keys.
  constructor(box, { draw, isChosen, onPick, onMove }) {
    Object.assign(this, { box, draw, isChosen, onPick, onMove, rows: element("div") });
    box.append(this.rows);
    box.addEventListener("scroll", () => this.paint());
    box.addEventListener("keydown", (event) => this.press(event));
    new ResizeObserver(() => this.paint()).observe(box);
  }

  show(items) {
    this.items = items;
    this.rows.style.height = `${items.length * ROW_HEIGHT}px`;
    this.box.scrollTop = 0;
    this.moveTo(items.findIndex(this.isChosen));
  }

  moveTo(at) {
    const { box } = this;
    this.at = at;
    if (at >= 0) {
      const top = at * ROW_HEIGHT;
      box.scrollTop = Math.min(top, Math.max(box.scrollTop, top + ROW_HEIGHT - box.clientHeight));
    }
    this.paint();
  }

  press(event) {
    const page = Math.floor(this.box.clientHeight / ROW_HEIGHT);
    const steps = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: page, PageUp: -page };
    const step = { ...steps, End: Infinity, Home: -Infinity }[event.key];
    if (!this.items.length || event.ctrlKey || event.metaKey || event.altKey) return;
    if (step) {
      this.moveTo(Math.max(0, Math.min(this.at + step, this.items.length - 1)));
      this.onMove?.(this.items[this.at]);
    } else if ((event.key === "Enter" || event.key === " ") && this.at >= 0) {
      this.onPick(this.items[this.at]);
    } else {
      return;
    }
    event.preventDefault();
  }

  paint() {
    const { box } = this;
    const first = Math.max(Math.floor(box.scrollTop / ROW_HEIGHT) - 4, 0);
    const inView = this.items.slice(first, first + Math.ceil(box.clientHeight / ROW_HEIGHT) + 9);
    fill(
      this.rows,
      inView.map((item, offset) => this.row(item, first + offset)),
    );
    box.setAttribute("aria-activedescendant", this.at < 0 ? "" : `${box.id}-${this.at}`);
  }

  row(item, at) {
    const row = this.draw(item);
    row.classList.toggle("current", at === this.at);
    row.style.top = `${at * ROW_HEIGHT}px`;
    return Object.assign(row, {
      id: `${this.box.id}-${at}`,
      role: "option",
      ariaSelected: this.isChosen(item),
      ariaPosInSet: at + 1,
      ariaSetSize: this.items.length,
      onclick: () => {
        this.moveTo(at);
        this.onPick(item);
      },
    });
  }
}
