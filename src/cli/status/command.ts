// `flux-crds status` prints one line for each CRD of a cluster, or the named CRDs in full.
import { statusesOf } from '../../audit/states.ts';
import { InputError } from '../../errors.ts';
import { describeGap } from '../../report/audit-gaps.ts';
import { describeFailure } from '../../report/audit.ts';
import { namespaceFromFlags, readCluster, type AuditFlags } from '../audit/connect.ts';
import { exitOncePrinted } from '../exit.ts';
import { namesFromArguments } from '../options.ts';
import { print, printJson, warn } from '../terminal.ts';
import { detailLines } from './details.ts';
import { ELLIPSIS, statusTable } from './table.ts';
import { crdView, referenceTo } from './view.ts';

/** An argument is a CRD's name, its plural, or its name as the table has shortened it. */
export function matchesArgument(name: string, argument: string): boolean {
  if (argument.endsWith(ELLIPSIS)) return name.startsWith(argument.slice(0, -ELLIPSIS.length));
  return name === argument || name.split('.', 1)[0] === argument;
}

export async function status(crds: readonly string[], flags: AuditFlags): Promise<void> {
  const wanted = namesFromArguments(crds);
  const isWanted = ({ name }: { name: string }): boolean =>
    wanted.length === 0 || wanted.some((argument) => matchesArgument(name, argument));
  const cluster = await readCluster(flags, { depth: wanted.length > 0 ? 'details' : 'overview', isWanted });
  const statuses = statusesOf(cluster).filter(isWanted);

  // An object that cannot be read may have no CRD under which the table could name it.
  for (const gap of [...cluster.releases.flatMap(({ gaps }) => gaps), ...cluster.gaps])
    if (gap.cause === 'unsupported') warn(describeGap(gap).cause);

  const namespace = namespaceFromFlags(flags);
  const where = namespace === undefined ? 'in this cluster' : `that belongs to namespace ${namespace}`;
  const unknown = wanted.filter((argument) => !statuses.some(({ name }) => matchesArgument(name, argument)));
  if (unknown.length > 0) throw new InputError(`there is no CRD ${unknown.join(' or ')} ${where}`);

  const scope = { isWholeCluster: false, context: flags.context };
  const views = statuses.map((crd) => crdView(crd, scope));
  // A kind without a CRD has no row, so the failures are listed apart.
  const failing = cluster.failedApplies
    .filter(({ crd }) => isWanted({ name: crd ?? '' }))
    .map((failure) => ({
      ...referenceTo(failure.deployer),
      crd: failure.crd,
      message: describeFailure(failure).problem,
    }));
  if (flags.output === 'json') printJson({ crds: views, failing });
  else if (wanted.length > 0) print(statuses.flatMap((crd) => ['', ...detailLines(crd, scope)]).slice(1));
  else {
    if (statuses.length === 0) warn(`there is no CRD ${where}`);
    // A pipe has no width, and gets every cell whole.
    else print(statusTable(views, process.stdout.columns || Infinity));
    print(failing.map(({ message }) => `${message}.`));
  }
  exitOncePrinted(0);
}
