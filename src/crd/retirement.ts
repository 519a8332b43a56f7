import { diffSchemas, mayLoseData } from './diff.ts';
import { rootSchema } from './schema.ts';
import type { CrdSpec } from './types.ts';
import { byAge, hasWebhook, servedVersions, storageOf, versionOf } from './versions.ts';

/** How objects can leave the versions that a chart removes, while the live CRD is still in force. */
export interface Route {
  /** A version that the chart keeps. */
  readonly to: string;
  /** The chart's definition of it, as JSON, if the live CRD does not serve it. */
  readonly added?: string;
  /**
   * `running`: the live webhook converts. `leaving`: so it does, it must, and the chart drops it. `missing`: it takes a
   * webhook that only comes with the chart.
   */
  readonly webhook: 'none' | 'running' | 'leaving' | 'missing';
}

/** The API versions that a chart gives up. */
export interface Retirement {
  /** Listed now, and not by the chart. */
  readonly removed: readonly string[];
  /** Served now, and not by the chart. */
  readonly unserved: readonly string[];
  /** Some are removed, all of them older than the chart's storage version. So the chart is ahead of the cluster. */
  readonly ahead: boolean;
  readonly route: Route;
  /** The chart's storage version, once the live CRD has it and a way to convert to it. */
  readonly storage?: string;
}

function routeFor(live: CrdSpec, chart: CrdSpec, removed: readonly string[]): Route {
  const choices = [storageOf(live), storageOf(chart), ...servedVersions(chart)];
  const common = choices.find((name) => versionOf(chart, name) && versionOf(live, name)?.served);
  const to = common ?? storageOf(chart);
  const home = common ? live : chart;
  const target = versionOf(home, to);
  const reshapes = live.versions.some(
    (old) =>
      target &&
      removed.includes(old.name) &&
      diffSchemas('', rootSchema(live, old), rootSchema(home, target)).some(mayLoseData),
  );
  const added = common ? undefined : JSON.stringify(target);
  if (!hasWebhook(live)) return { to, added, webhook: reshapes && hasWebhook(chart) ? 'missing' : 'none' };
  return { to, added, webhook: !common ? 'missing' : reshapes && !hasWebhook(chart) ? 'leaving' : 'running' };
}

export function retirementOf(live: CrdSpec, chart: CrdSpec): Retirement | undefined {
  const removed = live.versions.map(({ name }) => name).filter((name) => !versionOf(chart, name));
  const unserved = servedVersions(live).filter((name) => !versionOf(chart, name)?.served);
  if (removed.length + unserved.length === 0) return undefined;
  const storage = storageOf(chart);
  return {
    removed,
    unserved,
    ahead: removed.length > 0 && removed.every((name) => byAge(name, storage) < 0),
    route: routeFor(live, chart, removed),
    storage: versionOf(live, storage) && (hasWebhook(live) || !hasWebhook(chart)) ? storage : undefined,
  };
}

export const convertsByWebhook = ({ webhook }: Route): boolean => webhook === 'running' || webhook === 'leaving';

export const retiredBy = (retirement: Retirement | undefined): string[] =>
  retirement ? [...new Set([...retirement.removed, ...retirement.unserved])] : [];
