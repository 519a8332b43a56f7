// Reads the `crds.*` annotations, with which a HelmRelease says how its CRDs are to be handled.
import { parseExclusion, type Exclusion } from '../chart/exclusion.ts';
import type { KubeObject, ObjectMeta } from '../kube/objects.ts';

const POLICIES = ['CreateReplace', 'Create', 'Skip'] as const;
export const ANNOTATIONS = [
  'crds.policy',
  'crds.exclude',
  'crds.templates',
  'crds.force',
  'crds.migrate',
  'crds.guard',
] as const;

export interface ReleaseConfig {
  /** Undefined if the release has no `crds.policy`, so that the sidecar leaves it alone. */
  readonly policy: (typeof POLICIES)[number] | 'invalid' | undefined;
  readonly exclusion: Exclusion;
  /** Whether templated CRDs are served ahead of Helm, only checked, or ignored. */
  readonly templates: 'serve' | 'check' | 'ignore';
  /** The chart version for which `crds.force` accepts a loss of data. */
  readonly force: string | undefined;
  /** Objects may be rewritten, unchanged, so that they leave old API versions. */
  readonly migrate?: boolean;
  /** Messages about annotations that are unknown or have a bad value. */
  readonly problems: readonly string[];
}

/** Returns the `crds.*` annotations, with their keys in lower case. Of two spellings the lower-case one wins. */
export function crdsAnnotations({
  metadata,
}: {
  readonly metadata: Pick<ObjectMeta, 'annotations'>;
}): Partial<Record<string, string>> {
  const ours = Object.entries(metadata.annotations ?? {}).filter(([key]) => /^crds\.[^/]*$/i.test(key));
  return Object.fromEntries(
    ours.sort(([a], [b]) => (a < b ? -1 : 1)).map(([key, value]) => [key.toLowerCase(), value.trim()]),
  );
}

/** Returns a chart version as `crds.force` names it, without a leading `v` or build metadata. */
export const baseVersion = (version: string): string => version.replace(/^v|\+.*$/gi, '');

const TRUE = /^(true|yes|on)$/i;
const FALSE = /^(false|no|off)$/i;

/** Tells whether a CRD, or the Flux object that owns it, has switched the guard off. */
export const isGuardOff = (metadata: Pick<ObjectMeta, 'annotations'>): boolean =>
  FALSE.test(crdsAnnotations({ metadata })['crds.guard'] ?? '');

function templatesMode(text: string): ReleaseConfig['templates'] {
  if (TRUE.test(text)) return 'serve';
  return FALSE.test(text) ? 'ignore' : 'check';
}

const quote = (text: string): string => JSON.stringify(text.slice(0, 80));

export function readConfig(release: KubeObject): ReleaseConfig {
  const given = crdsAnnotations(release);
  const {
    'crds.policy': policyText,
    'crds.exclude': exclude = '',
    'crds.templates': templates = '',
    'crds.force': force,
    'crds.migrate': migrate = '',
    'crds.guard': guard = '',
  } = given;
  const policy =
    policyText === undefined
      ? undefined
      : (POLICIES.find((name) => name.toLowerCase() === policyText.toLowerCase()) ?? 'invalid');
  const exclusion = parseExclusion(exclude);

  const problems = Object.keys(given)
    .filter((key) => !ANNOTATIONS.some((known) => known === key))
    .map((key) => `${key} is not a known annotation; the known ones are ${ANNOTATIONS.join(', ')}`);
  if (policy === 'invalid')
    problems.unshift(`crds.policy is ${quote(policyText ?? '')}; the valid policies are ${POLICIES.join(', ')}`);
  for (const [key, text] of Object.entries({
    'crds.templates': templates,
    'crds.migrate': migrate,
    'crds.guard': guard,
  }))
    if (text && !TRUE.test(text) && !FALSE.test(text))
      problems.push(`${key} is ${quote(text)} and counts as unset; use "true" or "false"`);
  if (force && !/^\d+(\.\d+){0,2}(-[\w.-]+)?$/.test(baseVersion(force)))
    problems.push(`crds.force is ${quote(force)} and has no effect; it takes a chart version`);
  if (exclusion.invalid.length > 0) {
    problems.push(
      `crds.exclude has ${exclusion.invalid.slice(0, 5).map(quote).join(', ')}, which can match no CRD; use names such as widgets.example.com or globs such as *.example.com`,
    );
  }
  return {
    policy,
    exclusion,
    templates: templatesMode(templates),
    force: force ? baseVersion(force) : undefined,
    migrate: TRUE.test(migrate),
    problems,
  };
}

/** Tells whether the release has asked for our checks, with a `crds.policy` under which the gate may hold it. */
export function asksForChecks(release: KubeObject): boolean {
  const { policy } = readConfig(release);
  return policy !== undefined && policy !== 'Skip';
}
