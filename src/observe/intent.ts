// Reads from a HelmRelease what Helm is about to do with it, and under which settings.
import { baseVersion } from '../flux/annotations.ts';
import {
  correctsDrift,
  hasDeployed,
  helmNamesOf,
  historyOf,
  isAtRest,
  isForceRequested,
  isUninstalling,
  progressOf,
  reinstallCause,
} from '../flux/release.ts';
import { intentOf, type Intent } from '../plan/intent.ts';
import {
  writePermissionFor,
  type Position,
  type Situation,
  type WritePermission,
} from '../plan/release/write-permission.ts';
import type { CollectedCrds, ReleaseChart } from './collector.ts';
import type { ObserveOptions } from './context.ts';
import type { FactSource } from './fact-source.ts';

/** Adds what the HelmRelease's status tells to what the caller knows. */
export const positionOf = ({ release, identity }: ReleaseChart, situation: Situation): Position => ({
  ...situation,
  forceRequested: situation.forceRequested ?? isForceRequested(release),
  statusDeployed: hasDeployed(release, identity),
  hasHistory: historyOf(release).length > 0,
  correctsDrift: correctsDrift(release),
});

/**
 * Only Helm's record tells whether the release is in sync, so the record is read only if the permission depends on it.
 */
async function readPermission(source: FactSource, position: Position, hasTemplated: boolean): Promise<WritePermission> {
  const permission = writePermissionFor(position);
  if (!hasTemplated || permission.templatesLeftToHelm || permission.deployed) return permission;
  return writePermissionFor({ ...position, inSync: await source.isInSync().catch(() => false) });
}

export async function readIntent(
  source: FactSource,
  chart: ReleaseChart,
  { objects }: CollectedCrds,
  { policy, situation, asOwner = false }: ObserveOptions,
): Promise<Intent> {
  const { release, config, identity } = chart;
  const { namespace, name } = release.metadata;
  const position = positionOf(chart, situation);
  const hasTemplated = objects.some(({ templated }) => templated);
  const { deployed, templatesLeftToHelm } = await readPermission(source, position, hasTemplated);
  // No condition shows that helm-controller is uninstalling in order to reinstall. While helm-controller waits at the
  // gate, that uninstall cannot have begun.
  const mayBeReinstalling =
    reinstallCause(release, identity.name) !== undefined && (templatesLeftToHelm || !situation.gated);
  return intentOf(
    {
      hasHistory: position.hasHistory,
      version: progressOf(release, identity),
      deployed,
      atRest: isAtRest(release),
      latestRevision: historyOf(release)[0]?.version ?? 0,
    },
    {
      policy,
      release: { namespace, name, ...helmNamesOf(release) },
      chart: { name: identity.name, version: identity.version },
      lossAccepted: config.force === baseVersion(identity.version),
      migrates: config.migrate === true,
      templatesLeftToHelm,
      servesTemplates: config.templates === 'serve' && !deployed,
      helmIsUninstalling: isUninstalling(release) || mayBeReinstalling,
      fluxAppliesCrds: situation.gated && policy !== 'Skip' && (await source.fluxOverwritesCrds()),
      asOwner,
    },
  );
}
