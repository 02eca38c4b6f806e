// Drafts in the browser's storage, one for each exercise and owner. Files opened from disk may
// share one store, and a browser may refuse it at any time.
export class Drafts {
  constructor(problem) {
    this.suffix = ` ${JSON.stringify(problem)}`;
    this.areKept = this.attempt(() => {
      localStorage.setItem("attncalc probe", "1");
      localStorage.removeItem("attncalc probe");
      return true;
    });
  }

  attempt(work) {
    try {
      return work();
    } catch {
      this.areKept = false;
      return null;
    }
  }

  key(owner) {
    return `attncalc ${owner}${this.suffix}`;
  }

  read(owner) {
    return this.attempt(() => JSON.parse(localStorage.getItem(this.key(owner))));
  }

  // Only the cells that are given change, so that two tabs never wipe each other's work.
  update(owner, name, cells) {
    const before = this.read(owner);
    if (!before && !Object.values(cells).some(Boolean)) return;
    const draft = { name, time: Date.now(), cells: { ...before?.cells, ...cells } };
    this.attempt(() => localStorage.setItem(this.key(owner), JSON.stringify(draft)));
  }

  remove(owner) {
    this.attempt(() => localStorage.removeItem(this.key(owner)));
  }

  latestUnnamed() {
    const owners = (this.attempt(() => Object.keys(localStorage)) ?? [])
      .filter((key) => key.startsWith("attncalc unnamed:") && key.endsWith(this.suffix))
      .map((key) => key.split(" ")[1]);
    return owners.sort((a, b) => this.read(a).time - this.read(b).time).at(-1);
  }
}
