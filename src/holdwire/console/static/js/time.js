// <x-time at="MILLISECONDS" show="...">: a time in the reader's zone, counted by the server's clock.

const skew = Number(document.body.dataset.now) - (performance.timeOrigin + performance.getEntriesByType("navigation")[0].responseStart);
const format = (options) => new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options }).format;
const [time, day] = [format({ timeStyle: "medium" }), format({ month: "short", day: "numeric" })];

export const now = () => Date.now() + skew;

export const shows = {
  // A time alone would pass for today's.
  clock: (at) => (new Date(at).toDateString() === new Date(now()).toDateString() ? time : day)(at),
  date: format({ dateStyle: "medium", timeStyle: "medium" }),
  hour: format({ weekday: "short", hour: "2-digit", minute: "2-digit" }),
  ago(at) {
    const seconds = (now() - at) / 1000;
    const unit = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size);
    return unit ? `${Math.floor(seconds / unit[0])} ${unit[1]} ago` : "just now";
  },
  left(at) {
    const seconds = Math.ceil((at - now()) / 1000);
    if (seconds >= 2 * 86400) return `${Math.floor(seconds / 86400)} days left`;
    if (seconds >= 3600) return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min left`;
    return seconds > 0 ? `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")} left` : "expired";
  },
};

class Time extends HTMLElement {
  static observedAttributes = ["at", "show"];

  attributeChangedCallback() {
    const text = shows[this.getAttribute("show")](Number(this.getAttribute("at")));
    if (text !== this.textContent) this.textContent = text;
  }
}

customElements.define("x-time", Time);
setInterval(() => {
  for (const each of document.querySelectorAll("x-time:is([show=ago], [show=left])")) each.attributeChangedCallback();
}, 1000);
