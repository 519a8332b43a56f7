import { chart, integer, NOTE, version } from './charts.ts';
import { until } from './process.ts';

const SIZE = { size: integer };
export const stored = (name, fields = SIZE) => version(name, fields);
export const served = (name, fields = SIZE) => version(name, fields, { storage: false });
export const unserved = (name, fields = SIZE) => version(name, fields, { storage: false, served: false });

export const MIGRATE = { annotations: { 'crds.migrate': 'true' } };

/** A chart with a Widget CRD of these versions. With `through` it has a Widget of its own, in that API version. */
export function app(world, number, versions, { through, templated = false, conversion, more = [] } = {}) {
  const crd = world.crd('Widget', {}, { versions, conversion });
  const own = through ? [world.resource('Widget', 'helms', { size: 1 }, through)] : [];
  return chart('app', number, {
    crds: templated ? [] : [crd],
    templates: [NOTE, ...(templated ? [crd] : []), ...own, ...more],
  });
}

/** As in `v1* (v0)`: the storage version has a star, and one that is not served is in brackets. */
export async function versionsOf(world) {
  const { versions } = (await world.live('Widget')).spec;
  return versions.map(({ name, storage, served: is }) => (is ? name : `(${name})`) + (storage ? '*' : '')).join(' ');
}

export const untilVersions = (world, wanted) =>
  until(`the versions ${wanted}`, async () => {
    const now = await versionsOf(world);
    if (now !== wanted) throw new Error(now);
    return true;
  });

export const storedVersions = async (world) => (await world.live('Widget')).status.storedVersions;

export const warnings = async (world, name = 'app') =>
  (await world.events(name)).filter(({ type }) => type === 'Warning').map(({ message }) => message);
