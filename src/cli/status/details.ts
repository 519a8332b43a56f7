// Writes one CRD in full, for `flux-crds status NAME`.
import type { AuditedCrd } from '../../audit/audited.ts';
import type { CrdStatus } from '../../audit/states.ts';
import { versionIn } from '../../crd/versions.ts';
import { describeClaim } from '../../inventory/claims.ts';
import type { ClusterCrd } from '../../inventory/cluster-crds.ts';
import type { Shipper } from '../../inventory/deployers.ts';
import { describeFinding, type ReportScope } from '../../report/audit.ts';
import { describeTransition } from '../../report/status.ts';
import { counted } from '../../report/wording.ts';
import { remedyLines } from '../audit/view.ts';
import { wrap, type Line } from '../terminal.ts';
import { colorOf, crdView } from './view.ts';

const LABEL_WIDTH = 13;
const NONE = 'none';

const SHIPPED_AS: Readonly<Record<Shipper['via'], string>> = {
  crds: 'in crds/',
  template: 'as a template',
  hook: 'as a hook',
  manifest: 'as a manifest',
};

/** Each value starts a line of its own, and only the first has the label. */
function field(label: string, values: readonly string[]): string[] {
  return (values.length > 0 ? values : [NONE]).flatMap((value, index) =>
    wrap((index === 0 ? `${label}:` : '').padEnd(LABEL_WIDTH), value, ' '.repeat(LABEL_WIDTH + 2)),
  );
}

function describeVersion(name: string, { served, stored, storage }: ClusterCrd): string {
  const storing = name === storage ? ['storage'] : stored.filter((other) => other === name).map(() => 'still stored');
  return `${name} (${[served.includes(name) ? 'served' : 'not served', ...storing].join(', ')})`;
}

function describeShipper({ deployer, via, deletes }: Shipper, { isGuarded }: AuditedCrd): string {
  const chart = deployer.chart === undefined ? '' : ` of ${deployer.chart}`;
  const deletion = `deletes the CRD${isGuarded ? ', unless the guard keeps it for its objects' : ''}`;
  return `${describeClaim(deployer)}, ${SHIPPED_AS[via]}${chart}. Removing it ${deletes ? deletion : 'keeps the CRD'}`;
}

function describeUsers({ applied }: AuditedCrd): string[] {
  const byUser = Map.groupBy(applied, (object) => `${describeClaim(object.deployer)}, in ${versionIn(object)}`);
  return [...byUser].map(([user, objects]) => `${user} (${counted(objects.length, 'object')})`);
}

function explanationLines({ name, transition, findings }: CrdStatus, scope: ReportScope): string[] {
  const ofFindings = findings.map((found) => {
    const finding = describeFinding(found, scope);
    const heading = finding.release === undefined ? finding.kind : `${finding.kind} (${finding.release})`;
    return [...wrap('', `${heading}: ${finding.problem}.`, '  '), ...remedyLines(finding, [name])];
  });
  const ofTransition = transition ? [wrap('', `${transition.state}: ${describeTransition(transition)}`, '  ')] : [];
  return [...ofFindings, ...ofTransition].flatMap((lines) => ['', ...lines]);
}

export function detailLines(status: CrdStatus, scope: ReportScope): Line[] {
  const { name, state, live } = status;
  const { chart, objects, shippedBy } = crdView(status, scope);
  return [
    ...field('Name', [name]),
    { start: 'State:'.padEnd(LABEL_WIDTH), word: state, color: colorOf(state) },
    ...field('Owner', live?.owner ? [describeClaim(live.owner)] : []),
    ...field('Chart', chart === null ? [] : [chart]),
    ...field('Versions', live?.crd.versions.map((version) => describeVersion(version, live.crd)) ?? []),
    ...field('Objects', live ? [String(objects ?? 'unknown')] : []),
    ...field(
      'Shipped by',
      live?.shippers.map((by) => describeShipper(by, live)) ?? shippedBy.map((by) => `${by.kind} ${by.name}`),
    ),
    ...field('Used by', live ? describeUsers(live) : []),
    ...explanationLines(status, scope),
  ];
}
