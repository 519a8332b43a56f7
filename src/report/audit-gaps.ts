import type { Gap } from '../inventory/gaps.ts';
import { grantCommands, grantIn, type Commands } from './audit-commands.ts';

const RUN_WITH_SECRETS = "Run the audit as a user who may get Helm's Secrets";
const RUN_WITH_PERMISSIONS = 'Run the audit as a user who may (docs/audit.md lists the permissions)';
const RUN_AGAIN = 'Fix that, and run the audit again';

/**
 * Says why a check of the audit could not run, and what would let it. Where it can, the text names no release, so
 * that the releases with the same cause are listed together.
 */
function causeAndRemedyOf(gap: Gap): [cause: string, remedy: string] {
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
      return [`its source ${gap.source} has no artifact`, 'See why with: flux get sources all -A'];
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
        `${RUN_WITH_SECRETS}, once it is installed`,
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

export function describeGap(gap: Gap): { cause: string; remedy: string; commands?: Commands } {
  const [cause, remedy] = causeAndRemedyOf(gap);
  const grant = 'forbidden' in gap && gap.forbidden ? grantIn(gap.message) : undefined;
  if (!grant) return { cause, remedy };
  // The resource of a CRD's objects has the CRD's name, so one grant can cover the objects of many CRDs.
  const commands: Commands = (crds) => grantCommands(grant, gap.cause === 'objects' ? crds : [grant.resource]);
  return { cause, remedy: 'Have an administrator grant the missing permissions', commands };
}
