// The shell commands that `audit` and `status` print as remedies. flux-crds never runs them.
import type { UnservedKind } from '../audit/audited.ts';
import { sha256 } from '../json.ts';

/** Returns the commands for these CRDs, which are to be run in order, and only while each succeeds. */
export type Commands = (crds: readonly string[]) => string[];

export interface Remedy {
  readonly remedy: string;
  readonly commands?: Commands;
}

/** A command of this length still fits an 80-column terminal after the report's indentation. */
const MAX_COMMAND_CHARS = 75;
/** A grant for more kinds than this names their API groups instead. */
const MOST_GRANTED_RESOURCES = 12;

const shellQuote = (word: string): string =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;

const shortDigest = (words: readonly string[]): string => sha256(words.join(' ')).slice(0, 6);

/** Without the user's context, a command would act on whichever cluster is the current one. */
export function inContext(commands: Commands, context: string | undefined): Commands {
  if (context === undefined) return commands;
  const flag = ` --context=${shellQuote(context)}`;
  return (crds) => commands(crds).map((command) => command.replace(/( > \S+)?$/, (redirect) => flag + redirect));
}

/** `--all` takes the place of a long list of names only if the report is on the whole cluster. */
export const migrateCommands =
  (isWholeCluster: boolean): Commands =>
  (crds) => {
    const command = `flux-crds migrate ${crds.join(' ')}`;
    const isTooLong = crds.length > 1 && command.length > MAX_COMMAND_CHARS;
    return [isTooLong && isWholeCluster ? 'flux-crds migrate --all' : command];
  };

/**
 * The CRDs are saved first. If the commands are run again after the deletion, they therefore fail before the shell
 * empties the file that has the objects.
 */
export function saveCommands(crds: readonly string[], removesFinalizers: boolean): string[] {
  const file = crds.length === 1 ? crds.join('') : `saved-${shortDigest(crds)}`;
  const removeFinalizers = `kubectl patch -f ${file}.yaml --type=merge -p '{"metadata":{"finalizers":null}}'`;
  return [
    `kubectl get crd ${crds.join(' ')} -o yaml > ${file}.crd.yaml`,
    `kubectl get ${crds.join(',')} -A -o yaml > ${file}.yaml`,
    ...(removesFinalizers ? [removeFinalizers] : []),
  ];
}

export const dropWebhookCommands: Commands = (crds) => [
  `kubectl patch crd ${crds.join(' ')} --type=merge -p '{"spec":{"conversion":{"strategy":"None","webhook":null}}}'`,
];

/** If the CRD no longer lists the version, the patch adds it as a copy of the storage version. */
export function serveAgainCommand(crd: NonNullable<UnservedKind['crd']>, version: string): string {
  const isListed = crd.versions.includes(version);
  const existing = isListed ? version : crd.storage;
  const from = `/spec/versions/${crd.versions.indexOf(existing)}`;
  const path = isListed ? from : `/spec/versions/${crd.versions.length}`;
  const copy = [
    { op: 'copy', from, path },
    { op: 'add', path: `${path}/name`, value: version },
    { op: 'add', path: `${path}/storage`, value: false },
  ];
  const patch = [
    { op: 'test', path: `${from}/name`, value: existing },
    ...(isListed ? [] : copy),
    { op: 'add', path: `${path}/served`, value: true },
  ];
  return `kubectl patch crd ${crd.name} --type=json -p ${shellQuote(JSON.stringify(patch))}`;
}

const DENIAL = /User "(.+)" cannot (\w+) resource "([^"]+)" in API group "([^"]*)"(?: in the namespace "([^"]+)")?/;

/**
 * Returns the commands that grant what RBAC has denied, or undefined if `denial` is another of the API server's messages.
 * The resource of a CRD's objects has the CRD's name, so with `isForObjects` one grant covers the objects of many CRDs.
 */
export function grantCommands(denial: string, isForObjects: boolean): Commands | undefined {
  const [, user, verb = '', plural = '', group, namespace] = DENIAL.exec(denial) ?? [];
  if (user === undefined) return undefined;
  return (crds) => {
    const resources = isForObjects ? crds : [group ? `${plural}.${group}` : plural];
    const groups = [...new Set(resources.map((resource) => resource.replace(/^[^.]*/, '*')))];
    const granted = resources.length > MOST_GRANTED_RESOURCES ? groups : resources;
    // The role is named after what it grants, so that the commands of a later audit do not clash with it.
    const role = `flux-crds-audit-${shortDigest([user, verb, namespace ?? '', ...granted])}`;
    const binding = namespace === undefined ? `clusterrolebinding ${role}` : `rolebinding ${role} -n ${namespace}`;
    return [
      `kubectl create clusterrole ${role} --verb=${verb} --resource=${shellQuote(granted.join(','))}`,
      `kubectl create ${binding} --clusterrole=${role} --user=${shellQuote(user)}`,
    ];
  };
}
