import { diffSchemas, formatChangePath, mayPrune } from './diff.ts';
import { rootSchema } from './schema.ts';
import type { CrdSpec } from './types.ts';
import { compareVersionAge, hasWebhook, servedVersions, storageOf, versionOf } from './versions.ts';

// Works out which API versions a chart removes or stops serving, and how stored objects can get out of them.

/** How objects can leave the versions that a chart removes, while the live CRD is still in force. */
export interface Route {
  /** The version that the objects move to, which the chart keeps. */
  readonly to: string;
  /** The chart's definition of `to`, as JSON, if the live CRD does not serve that version. */
  readonly added?: string;
  /**
   * Which conversion webhook the move uses.
   * - `running`: the live webhook converts the objects.
   * - `leaving`: the live webhook is needed to convert them, and the chart drops it.
   * - `missing`: the move needs a webhook that only comes with the chart.
   */
  readonly webhook: 'none' | 'running' | 'leaving' | 'missing';
}

/** The API versions that a chart gives up. */
export interface Retirement {
  /** The versions that the live CRD lists and the chart does not. */
  readonly removed: readonly string[];
  /** The versions that the live CRD serves and the chart does not. */
  readonly unserved: readonly string[];
  /** The chart is ahead of the cluster: it removes versions, and all of them are older than its storage version. */
  readonly ahead: boolean;
  readonly route: Route;
  /** The version that users of an unserved one should move to, and whether the live CRD serves it already. */
  readonly successor?: { readonly version: string; readonly isServed: boolean };
  /** The chart's storage version, once the live CRD has it and a way to convert to it. */
  readonly storage?: string;
  /**
   * The fields of the chart's storage version that each unserved version lacks. They are listed only where a webhook
   * converts, because without one a version that stays served is given those fields.
   */
  readonly lacking: readonly { readonly version: string; readonly paths: readonly string[] }[];
}

function lackingIn(live: CrdSpec, chart: CrdSpec, unserved: readonly string[]): Retirement['lacking'] {
  const storage = versionOf(chart, storageOf(chart));
  if (!storage || !hasWebhook(chart)) return [];
  return live.versions.flatMap((old) => {
    if (!unserved.includes(old.name)) return [];
    const changes = diffSchemas(storage.name, rootSchema(live, old), rootSchema(chart, storage));
    const paths = changes.filter(({ kind, path }) => kind === 'added' && path[0] !== 'status').map(formatChangePath);
    return paths.length > 0 ? [{ version: old.name, paths }] : [];
  });
}

function routeFor(live: CrdSpec, chart: CrdSpec, removed: readonly string[]): Route {
  const choices = [storageOf(live), storageOf(chart), ...servedVersions(chart)];
  const shared = choices.find((name) => versionOf(chart, name) && versionOf(live, name)?.served);
  const to = shared ?? storageOf(chart);
  const definingSpec = shared ? live : chart;
  const target = versionOf(definingSpec, to);
  const needsConversion = live.versions.some(
    (old) => target && removed.includes(old.name) && mayPrune(rootSchema(live, old), rootSchema(definingSpec, target)),
  );
  const added = shared ? undefined : JSON.stringify(target);
  if (!hasWebhook(live)) return { to, added, webhook: needsConversion && hasWebhook(chart) ? 'missing' : 'none' };
  if (!shared) return { to, added, webhook: 'missing' };
  return { to, added, webhook: needsConversion && !hasWebhook(chart) ? 'leaving' : 'running' };
}

function successorOf(live: CrdSpec, chart: CrdSpec): Retirement['successor'] {
  const newestFirst = servedVersions(chart).sort(compareVersionAge).reverse();
  const choices = [...newestFirst.filter((name) => name === storageOf(chart)), ...newestFirst];
  const served = choices.find((name) => versionOf(live, name)?.served);
  const version = served ?? choices[0];
  return version === undefined ? undefined : { version, isServed: served !== undefined };
}

export function retirementOf(live: CrdSpec, chart: CrdSpec): Retirement | undefined {
  const removed = live.versions.map(({ name }) => name).filter((name) => !versionOf(chart, name));
  const unserved = servedVersions(live).filter((name) => !versionOf(chart, name)?.served);
  if (removed.length + unserved.length === 0) return undefined;
  const storage = storageOf(chart);
  return {
    removed,
    unserved,
    ahead: removed.length > 0 && removed.every((name) => compareVersionAge(name, storage) < 0),
    route: routeFor(live, chart, removed),
    successor: successorOf(live, chart),
    lacking: lackingIn(live, chart, unserved),
    storage: versionOf(live, storage) && (hasWebhook(live) || !hasWebhook(chart)) ? storage : undefined,
  };
}

export const convertsByWebhook = ({ webhook }: Route): boolean => webhook === 'running' || webhook === 'leaving';

export const retiredBy = (retirement: Retirement | undefined): string[] =>
  retirement ? [...new Set([...retirement.removed, ...retirement.unserved])] : [];
