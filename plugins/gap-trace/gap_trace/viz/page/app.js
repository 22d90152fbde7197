// From the address to a page, keys to that page, and keeping it in step with the files.
"use strict";

const POLL_MS = 400;

class App {
  #root = document.getElementById("app");
  #offline = h("div.offline", { role: "alert", hidden: true });
  #runs = new Map();
  #sheets = new Map();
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
    return place.run ? [place.run, place.vs].filter(Boolean) : this.home.given;
  }

  async #load(id) {
    const summary = await ask(`${encodeURIComponent(id)}/summary`);
    return summary.state === "evaluation" ? { ...summary, id } : new Run(id, summary);
  }

  /** A folder with one run opens on that run. */
  async #findHome() {
    this.home = await ask("home");
    const { folder, runs } = this.home;
    if (folder && runs.length === 1) history.replaceState(null, "", linkTo({ run: runs[0].id, ...currentPlace() }));
  }

  async #show() {
    const turn = ++this.#turn;
    try {
      if (!this.home) await this.#findHome();
      const place = currentPlace();
      const ids = this.#idsAt(place);
      const runs = await Promise.all(ids.map((id) => this.#runs.get(id) ?? this.#load(id)));
      if (turn !== this.#turn) return;
      this.#runs = new Map(runs.map((run) => [run.id, run]));
      if (!this.page || this.ids !== String(ids)) this.#turnTo(String(ids), runs);
      await this.page.show(runs, place);
    } catch (fault) {
      if (turn !== this.#turn) return;
      this.page?.leave?.();
      this.page = null;
      const back = location.hash && [" ", h("a", { href: "#" }, "Go to the start.")];
      fill(this.#root, h("main.page", topBar({}), notice("This cannot be shown", fault.message, back)));
    }
  }

  #turnTo(ids, runs) {
    const Page =
      { graph: GraphPage, evaluation: EvaluationPage }[runs[0]?.state] ?? [RunsPage, RunPage, ComparePage][runs.length];
    this.page?.leave?.();
    Object.assign(this, { ids, page: this.#sheets.get(ids) ?? new Page(this.home) });
    if (this.page instanceof Sheet) this.#sheets.set(ids, this.page);
    this.#root.replaceChildren(this.page.element);
    this.page.comeBack?.();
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
    await this.page?.update?.();
    this.page?.tick?.();
    updateElapsed();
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
