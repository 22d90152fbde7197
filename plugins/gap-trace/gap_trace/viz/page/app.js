// From the address to a page, keys to that page, and keeping it in step with the files.
"use strict";

const POLL_MS = 400;

class App {
  #root = document.getElementById("app");
  #offline = h("div.offline", { role: "alert", hidden: true });
  #runs = new Map();
  #turn = 0;
  /** An update would replace a button between the press and the release. */
  #isPressed = false;

  async start() {
    setTheme(systemIsDark.matches);
    systemIsDark.addEventListener("change", () => setTheme(systemIsDark.matches));
    addEventListener("themechange", () => this.page?.redraw?.());
    addEventListener("hashchange", () => this.#show());
    addEventListener("keydown", (event) => this.#press(event));
    for (const type of ["pointerdown", "pointerup", "pointermove"])
      addEventListener(type, (event) => (this.#isPressed = event.buttons > 0));
    document.body.append(this.#offline);
    fill(this.#root, notice("Reading the trace…"));
    await this.#show();
    if (!SAVED) this.#watch();
  }

  /** The ids of the runs that a place shows. */
  #idsAt(place) {
    const { given, runs } = this.home;
    if (place.run) return [place.run, place.vs].filter(Boolean);
    return given.length ? given : runs.length === 1 ? [runs[0].id] : [];
  }

  async #load(id) {
    return new Run(id, await ask(`${encodeURIComponent(id)}/summary`));
  }

  async #show() {
    const [turn, place] = [++this.#turn, currentPlace()];
    try {
      this.home = !place.run || !this.home ? await ask("home") : this.home;
      const ids = this.#idsAt(place);
      const runs = await Promise.all(ids.map((id) => this.#runs.get(id) ?? this.#load(id)));
      if (turn !== this.#turn) return;
      this.#runs = new Map(runs.map((run) => [run.id, run]));
      const Page = runs[0]?.state === "graph" ? GraphPage : [RunsPage, RunPage, ComparePage][runs.length];
      if (!this.page || this.ids !== String(ids)) {
        Object.assign(this, { page: new Page(this.home), ids: String(ids) });
        fill(this.#root, this.page.element);
      }
      await this.page.show(runs, place);
    } catch (fault) {
      if (turn !== this.#turn) return;
      this.page = null;
      const back = location.hash && [" ", h("a", { href: "#" }, "Go to the start.")];
      fill(this.#root, h("main.page", topBar({}), notice("This cannot be shown", fault.message, back)));
    }
  }

  /** It rests for longer when an update is slow, so that a long run leaves the page time for the user. */
  async #watch() {
    const began = performance.now();
    try {
      if (!document.hidden && !this.#isPressed) await this.#update();
      this.#offline.hidden = true;
    } catch (fault) {
      fill(this.#offline, `No longer up to date. ${fault.message}`).hidden = false;
    }
    setTimeout(() => this.#watch(), POLL_MS + 3 * (performance.now() - began));
  }

  async #update() {
    let changed = false;
    for (const run of [...this.#runs.values()]) {
      if ((await ask(`${run.id}/version`)).version === run.version) continue;
      this.#runs.set(run.id, await this.#load(run.id));
      changed = true;
    }
    if (changed) await this.#show();
  }

  #press(event) {
    const { key, target } = event;
    const isAltGraph = event.getModifierState("AltGraph");
    if (((event.ctrlKey || event.metaKey || event.altKey) && !isAltGraph) || document.querySelector("dialog[open]"))
      return;
    if (target.matches("input") && key !== "Escape") return;
    // In the inspector, the arrows and the paging keys scroll.
    if (target.closest(".inspector") && key.length > 1 && key !== "Escape") return;
    const action = { "?": showHelp, t: toggleTheme, ...this.page?.keys }[key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}

new App().start();
