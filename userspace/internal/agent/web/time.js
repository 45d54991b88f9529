// Times as people read and type them, in one time zone.

/** @typedef {{from: number, to: number}} TimeRange Unix times in milliseconds. */

export const second = 1000, minute = 60 * second, hour = 60 * minute, day = 24 * hour;
export const localZone = new Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @type {Record<string, number>} */
const units = { s: second, m: minute, h: hour, d: day };
const months = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

export class Zone {
  #format;

  /** @param {string} name An IANA name. Any other stands for the browser's own zone. */
  constructor(name) {
    try {
      this.#format = new Intl.DateTimeFormat("en", { timeZone: name || localZone, timeZoneName: "longOffset" });
      this.name = name || localZone;
    } catch {
      this.#format = new Intl.DateTimeFormat("en", { timeZoneName: "longOffset" });
      this.name = localZone;
    }
  }

  /** Returns the offset as in "UTC+05:30". @param {number} time */
  label(time) {
    return `UTC${/GMT([+-](?!00:00)\d\d:\d\d)/.exec(this.#format.format(time))?.[1] ?? ""}`;
  }

  /** Returns how far the zone's clocks are ahead of UTC. @param {number} time */
  offset(time) {
    return -Date.parse(`1970-01-01T00:00${this.label(time).slice(3) || "Z"}`);
  }

  /** Returns when the zone's clocks show a time. @param {number} shown That time, as if it were UTC. */
  when(shown) {
    return shown - this.offset(shown - this.offset(shown));
  }

  /** Returns "2026-01-31 14:05:00.000". @param {number} time */
  exact(time) {
    return new Date(time + this.offset(time)).toISOString().slice(0, 23).replace("T", " ");
  }

  /** @param {number} time */
  date(time) {
    const [, month, date] = this.exact(time).split(/[- ]/).map(Number);
    return `${months[month - 1]} ${date}`;
  }

  /** @param {number} time */
  clock(time, seconds = true) {
    return this.exact(time).slice(11, seconds ? 19 : 16);
  }

  /** @param {TimeRange} timeRange */
  range({ from, to }) {
    const otherDay = this.date(to) === this.date(from) ? "" : `${this.date(to)} `;
    return `${this.date(from)} ${this.clock(from)} – ${otherDay}${this.clock(to)}`;
  }

  /**
   * Reads "now", a time ago, Unix time, or a date and a time with or without an offset. Anything else is NaN.
   * @param {string} typed @param {number} now @param {number} near Gives its day to a time that has none.
   */
  parse(typed, now, near) {
    const text = typed.trim().toLowerCase();
    if (text === "now") return now;
    const ago = /^(?:now)?-(\d{1,6}(?:\.\d+)?)([smhd])$/.exec(text);
    if (ago) return Math.round(now - Number(ago[1]) * units[ago[2]]);
    if (/^\d{10}(\d{3})?$/.test(text)) return Number(text.padEnd(13, "0"));
    const written = /^(\d{4}-\d\d-\d\d)?[t ]*(?:(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?) *(z|utc|(?:utc)?[+-]\d\d:?\d\d)?)?$/.exec(text);
    if (!written || !text) return NaN;
    const [, date = this.exact(near).slice(0, 10), clock = "00:00", offset] = written;
    const shown = `${date}T${clock.replace(/^\d:/, "0$&").replace(",", ".")}`;
    const asUTC = Date.parse(`${shown}Z`);
    // Some browsers take February 30 for a day in March.
    if (!(asUTC > day) || !new Date(asUTC).toISOString().startsWith(date)) return NaN;
    return offset ? Date.parse(shown + (offset.replace(/z|utc/, "").replace(/(\d\d):?(\d\d)/, "$1:$2") || "Z")) : this.when(asUTC);
  }
}
