import type { AuditGap } from '../audit/audited.ts';

const RUN_WITH_SECRETS = "Run the audit as a user who may get Helm's Secrets";
const RUN_WITH_PERMISSIONS = 'Run the audit as a user who may (docs/audit.md lists the permissions)';

/**
 * Says why a check of the audit could not run, and what would let it. The text names no release, so that the releases
 * with the same cause can be listed together.
 */
export function describeGap(gap: AuditGap): [cause: string, remedy: string] {
  switch (gap.cause) {
    case 'no-chart':
      return ['it names no chart', 'Give it either spec.chart or spec.chartRef'];
    case 'timeout':
      return [`it was not read within ${gap.seconds} s`, 'Check its source and its cluster, or raise --timeout'];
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
        ? ['an uninstall would delete it, and you may not list its objects', RUN_WITH_PERMISSIONS]
        : [
            `an uninstall would delete it, and its objects cannot be listed: ${gap.message}`,
            'Check its conversion webhook',
          ];
    case 'error':
      return [gap.message, gap.forbidden ? RUN_WITH_PERMISSIONS : 'Fix that, and run the audit again'];
  }
}
