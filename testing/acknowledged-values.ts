// The model of the random histories: the values that the API server has returned from a write, and that nobody has
// removed since. The model knows nothing of the sidecar but the routes of docs/safety.md by which a value can be lost.

/** Returns the scalars in a value, each with its path, as in `['nested.a', 'x']`. */
const leavesOf = (value, path) =>
  typeof value === 'object' && value !== null
    ? Object.entries(value).flatMap(([key, child]) => leavesOf(child, `${path}.${key}`))
    : [[path, value]];

const valueAt = (spec, path) => path.split('.').reduce((parent, key) => parent?.[key], spec);

export function acknowledgedValues() {
  /** Each entry has the object's `name`, the `field` of its spec, the `path` and `value` of a scalar, and `isAtRisk`. */
  let entries = [];
  const isLost = ({ name, path, value }, specs) => valueAt(specs[name], path) !== value;

  return {
    /**
     * Notes what the API server has returned for a field. docs/safety.md allows a loss if a field gets its first value
     * between the check and the write that removes it. So a first value is at risk while `mayBeRemoved` is set.
     */
    written(name, field, returned, { mayBeRemoved }) {
      if (returned === undefined) return;
      for (const [path, value] of leavesOf(returned, field)) {
        const safe = entries.filter((entry) => entry.path === path && !entry.isAtRisk);
        if (safe.some((entry) => entry.name === name)) continue;
        entries.push({ name, field, path, value, isAtRisk: mayBeRemoved && safe.length === 0 });
      }
    },

    removed(name, field) {
      entries = entries.filter((entry) => entry.name !== name || entry.field !== field);
    },

    /** docs/safety.md allows that "Flux deletes the objects themselves, as in a reinstall of the chart that has them". */
    reinstalled(name) {
      entries = entries.filter((entry) => entry.name !== name);
    },

    /**
     * Ends the risk once no check is under way, because every later check sees the values. A value at risk that `specs`
     * lack is given up, unless nobody has written the CRD, in which case something else has lost it.
     */
    checksEnded(specs, { crdWasWritten }) {
      const isExcused = (entry) => crdWasWritten && entry.isAtRisk && isLost(entry, specs);
      entries = entries.filter((entry) => !isExcused(entry)).map((entry) => ({ ...entry, isAtRisk: false }));
    },

    /** Names the values that had to be kept, and that are not in `specs`, which has the spec of each object by name. */
    missingFrom: (specs) =>
      entries.filter((entry) => !entry.isAtRisk && isLost(entry, specs)).map(({ name, path }) => `${path} of ${name}`),
  };
}
