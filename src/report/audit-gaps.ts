import type { AuditGap } from '../audit/audited.ts';

const SECRETS = "Run the audit as a user who may get Helm's Secrets";
const GRANT = 'Run the audit as a user who may (docs/audit.md lists the permissions)';

/** Why a check could not run, and what would let it. One cause reads the same for every release, so that it is said once. */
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
      const cause = `${gap.deployed} is deployed and the source now has ${gap.offered}, so ${which} are not at hand`;
      return [cause, `${gap.hasRecord ? 'Run it' : `${SECRETS}, or`} again once the release is upgraded`];
    }
    case 'download':
      return [gap.message, 'Check the source, or name another way to the artifacts with --source-addr'];
    case 'values': {
      const effect = 'so the CRDs of subcharts and templates are not known';
      return gap.forbidden
        ? [`you may not read its valuesFrom, ${effect}`, GRANT]
        : [`${gap.message}, ${effect}`, 'Correct its valuesFrom'];
    }
    case 'render':
      return [
        `${gap.crd ? 'it is' : 'templated CRDs are'} not compared: ${gap.message}`,
        `${SECRETS}, once it is installed`,
      ];
    case 'objects':
      return gap.forbidden
        ? ['an uninstall would delete it, and you may not list its objects', GRANT]
        : [
            `an uninstall would delete it, and its objects cannot be listed: ${gap.message}`,
            'Check its conversion webhook',
          ];
    case 'error':
      return [gap.message, gap.forbidden ? GRANT : 'Fix that, and run the audit again'];
  }
}
