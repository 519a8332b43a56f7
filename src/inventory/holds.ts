// Reads whether the sidecar holds a HelmRelease, and why, from what it and helm-controller have left in the cluster.
import { annotationStateOf, type HoldCause } from '../flux/state-annotation.ts';
import { conditionOf, type HelmRelease } from '../flux/types.ts';
import type { KubeClient } from '../kube/client.ts';
import { keyOf, resourcePath, type KubeList } from '../kube/objects.ts';

export interface Hold {
  /** The sidecar's words on the cause and the ways out. Undefined if only an event had them, and it cannot be read. */
  readonly message?: string;
  readonly causes?: readonly HoldCause[];
}

interface Event {
  readonly reason: string;
  readonly message: string;
  readonly lastTimestamp: string;
}

/** helm-controller puts the gate's answer into the Ready condition, in parentheses after some words of its own. */
const GATE_ANSWER = /409 flux-crds: (.*?)\)?$/s;
/** The gate ends a long answer with this. */
const CUT_OFF = '...';
const REASONS_OF_HOLDS = ['CRDChangeRefused', 'CRDNotCompared', 'CRDApplyFailed', 'CRDConfigInvalid'];

/** Returns the messages of the sidecar's events that may explain a hold, the likeliest first. */
async function eventMessagesOf(client: KubeClient, { metadata }: HelmRelease): Promise<string[]> {
  const query = { fieldSelector: `involvedObject.uid=${metadata.uid},source=flux-crds` };
  const { items } = await client.request<KubeList<Event>>(resourcePath('v1', 'events', metadata.namespace), { query });
  const rankOf = ({ reason }: Event): number => REASONS_OF_HOLDS.indexOf(reason);
  return (items ?? [])
    .filter((event) => rankOf(event) >= 0)
    .sort((a, b) => b.lastTimestamp.localeCompare(a.lastTimestamp) || rankOf(a) - rankOf(b))
    .map(({ message }) => message);
}

/**
 * Returns undefined if the release is not held. The Ready condition shows a hold only once helm-controller has asked the
 * gate, and shows only the start of a long cause, so the sidecar's annotation and its events count too.
 */
export async function readHold(client: KubeClient, release: HelmRelease): Promise<Hold | undefined> {
  const answer = GATE_ANSWER.exec(conditionOf(release, 'Ready')?.message ?? '')?.[1];
  const { held, holdCauses: causes } = annotationStateOf(release);
  if (answer === undefined && !held) return undefined;
  const prefix = `${keyOf(release.metadata)}: `;
  const shown = answer?.startsWith(prefix) ? answer.slice(prefix.length) : answer;
  if (shown !== undefined && !shown.endsWith(CUT_OFF)) return { message: shown, causes };
  // An event only adds words to a hold that is known already, so the hold is reported even if events cannot be read.
  const messages = await eventMessagesOf(client, release).catch(() => []);
  const start = shown?.slice(0, -CUT_OFF.length) ?? '';
  return { message: messages.find((message) => message.startsWith(start)) ?? shown, causes };
}

/** Picks those of a release's CRDs that its hold is about. A hold that is about none of them stops them all. */
export function crdsHeldBy({ causes = [] }: Hold, crds: readonly string[]): string[] {
  const named = crds.filter((name) => causes.some((cause) => cause.crds.includes(name)));
  return named.length > 0 ? named : [...crds];
}
