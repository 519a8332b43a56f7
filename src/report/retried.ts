import type { MissingApi } from '../flux/missing-apis.ts';
import { report, type Report } from './report.ts';
import { listOf } from './wording.ts';

const describe = ({ apiVersion, kind, field }: MissingApi): string =>
  field === '' ? `${kind} in ${apiVersion}` : `${field.slice(1)} of ${kind}`;

export function retriedReport(missing: readonly MissingApi[]): Report {
  const names = listOf([...new Set(missing.map(describe))], 3);
  return report(
    'CRDReleaseRetried',
    `Helm failed for lack of ${names}, which the cluster now has. helm-controller is asked to try again.`,
  );
}
