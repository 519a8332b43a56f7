// The words for what `audit` and `status` could not read.
import type { AuditedCluster } from '../audit/audited.ts';
import { unreadReleasesIn } from '../audit/rules.ts';
import type { Gap } from '../inventory/gaps.ts';
import { grantCommands, type Remedy } from './audit-commands.ts';
import { counted, listOf } from './wording.ts';

const RUN_WITH_SECRETS = "Run it as a user who may get Helm's Secrets";
const RUN_WITH_PERMISSIONS = 'Run it as a user who may (docs/audit.md lists the permissions)';
const RUN_AGAIN = 'Fix that, and run it again';

/**
 * Says why a check of the audit could not run, and what would let it. Where it can, the text names no release, so
 * that the releases with the same cause are listed together.
 */
function causeAndRemedyOf(gap: Gap): [cause: string, remedy: string, command?: string] {
  switch (gap.cause) {
    case 'no-chart':
      return ['it names no chart', 'Give it either spec.chart or spec.chartRef'];
    case 'unsupported':
      return [`${gap.object} cannot be read: ${gap.reason}`, 'Correct it, or upgrade flux-crds if Flux accepts it'];
    case 'timeout':
      return gap.crd
        ? [`its objects were not read within ${gap.seconds} s`, 'Raise --timeout']
        : [`it was not read within ${gap.seconds} s`, 'Check its source and its cluster, or raise --timeout'];
    case 'no-artifact':
      return [`its source ${gap.source} has no artifact`, 'See why with', 'flux get sources all -A'];
    case 'moved': {
      const which = gap.hasRecord ? "its subcharts' CRDs" : 'its CRDs';
      const cause = `${gap.deployed} is deployed and the source now has ${gap.inSource}, so ${which} are not at hand`;
      return [cause, `${gap.hasRecord ? 'Run it' : `${RUN_WITH_SECRETS}, or`} again once the release is upgraded`];
    }
    case 'download':
      return [gap.message, 'Check the source, or name another way to the artifacts with --source-addr'];
    case 'values': {
      const effect = 'so the CRDs of subcharts and templates are not known';
      return gap.forbidden
        ? [`you may not read its valuesFrom, ${effect}`, RUN_WITH_PERMISSIONS]
        : [`${gap.message}, ${effect}`, 'Correct its valuesFrom'];
    }
    case 'render':
      return [
        `${gap.crd ? 'it is' : 'templated CRDs are'} not compared: ${gap.message}`,
        `${RUN_WITH_SECRETS}, once the release is installed`,
      ];
    case 'objects':
      return gap.forbidden
        ? ['you may not list its objects', RUN_WITH_PERMISSIONS]
        : [`its objects cannot be listed: ${gap.message}`, RUN_AGAIN];
    case 'owner':
      return ['you may not list the kind of its owner, so it may be orphaned or unprotected', RUN_WITH_PERMISSIONS];
    case 'record': {
      const suspicion = gap.crd ? 'Helm once wrote a version that is no longer served' : 'a CRD came after Helm ran';
      return [`${suspicion}, and you may not get Helm's record to check`, RUN_WITH_SECRETS];
    }
    case 'capabilities':
      return [`the chart may have left out objects for lack of their CRD: ${gap.message}`, RUN_AGAIN];
    case 'error':
      return [gap.message, gap.forbidden ? RUN_WITH_PERMISSIONS : RUN_AGAIN];
  }
}

export function describeGap(gap: Gap): Remedy & { cause: string } {
  const [cause, remedy, command] = causeAndRemedyOf(gap);
  const grant = 'forbidden' in gap && gap.forbidden && grantCommands(gap.message, gap.cause === 'objects');
  if (grant) return { cause, remedy: 'Have an administrator grant the missing permissions', commands: grant };
  return { cause, remedy, commands: command === undefined ? undefined : () => [command] };
}

/** Says what the findings may lack, where no single finding can say so. */
export function* blindSpotsOf({ releases, otherReleases, listsAllNamespaces }: AuditedCluster): Generator<string> {
  const withoutRecord = releases.filter(({ recordGap }) => recordGap).length;
  if (withoutRecord > 0)
    yield `you may not get Helm's Secrets of ${counted(withoutRecord, 'HelmRelease')}, so a locked one may go unseen`;
  if (!releases.some(({ chart }) => chart?.crds.length)) return;
  if (!listsAllNamespaces) yield 'you may not list the HelmReleases of other namespaces, so a shared CRD may go unseen';
  const unread = unreadReleasesIn(otherReleases);
  if (unread.length > 0)
    yield `a CRD that is shared with ${listOf(unread, 3)} may go unseen, since not all of their CRDs could be read`;
}
