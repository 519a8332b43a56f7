// A pass visits the objects of one kind, a few at a time, and collects those that could not be handled.
import PQueue from 'p-queue';
import { ObjectTally } from '../crd/object-tally.ts';
import type { KubeClient } from '../kube/client.ts';
import type { ObjectMeta } from '../kube/objects.ts';
import type { Refusal } from '../plan/verdict.ts';
import type { CustomResource } from './object-writer.ts';
import type { Obstacle } from './obstacle.ts';

const OBJECTS_AT_ONCE = 8;
const OBJECTS_PER_SECOND = 500;
/** A pass remembers this many of the objects that it could not handle, and the next pass tries them first. */
const MAX_REMEMBERED = 100;

/** Thrown when the migration is no longer wanted, or the CRD is no longer the one that was checked. */
export class Overtaken extends Error {}

/** What the objects that were left for the same reason have in common. */
interface LeftoverGroup {
  readonly kind: Obstacle['kind'];
  /** The obstacle's cause, or one of the paths that the webhook loses. */
  readonly text: string;
  readonly first: ObjectMeta;
}

/** The objects that a pass could not handle, in constant memory. */
export class Leftovers {
  readonly objects: CustomResource[] = [];
  count = 0;
  readonly #tally = new ObjectTally<LeftoverGroup>(({ text }) => text);

  get remembersAll(): boolean {
    return this.count <= MAX_REMEMBERED;
  }

  get refusals(): Refusal[] {
    return this.#tally.groups
      .sort((a, b) => a.text.localeCompare(b.text))
      .map(({ kind, text, count, objects }) =>
        kind === 'lossy-webhook'
          ? { kind, path: text, count, objects }
          : { kind: 'unwritten', cause: text, count, objects },
      );
  }

  /** Returns an object that was left for one of these kinds of obstacle. */
  firstWith(kinds: readonly Obstacle['kind'][]): ObjectMeta | undefined {
    return this.#tally.groups.find(({ kind }) => kinds.includes(kind))?.first;
  }

  add({ metadata }: CustomResource, obstacle: Obstacle): void {
    const { name, namespace, uid, resourceVersion, managedFields } = metadata;
    const essentials = { name, namespace, uid, resourceVersion, managedFields };
    if (this.count++ < MAX_REMEMBERED) this.objects.push({ metadata: essentials });
    for (const text of 'paths' in obstacle ? obstacle.paths : [obstacle.cause]) {
      const group = { kind: obstacle.kind, text, first: essentials };
      if (this.#tally.size < MAX_REMEMBERED || this.#tally.has(group)) this.#tally.add(group, metadata);
    }
  }
}

type Visit<T> = (object: T) => Promise<Obstacle | undefined>;

/** Visits these objects, and begins no further visit once one has met an obstacle of the kinds in `stopAt`. */
export async function visitEach<T extends CustomResource>(
  objects: readonly T[],
  visit: Visit<T>,
  stopAt: readonly Obstacle['kind'][],
  left = new Leftovers(),
): Promise<Leftovers> {
  const queue = new PQueue({ concurrency: OBJECTS_AT_ONCE, intervalCap: OBJECTS_PER_SECOND / 10, interval: 100 });
  const stopped = Promise.withResolvers<undefined>();
  const visits = objects.map((object) => async () => {
    const obstacle = await visit(object);
    if (obstacle) left.add(object, obstacle);
    if (obstacle && stopAt.includes(obstacle.kind)) stopped.resolve(undefined);
  });
  try {
    await Promise.race([queue.addAll(visits), stopped.promise]);
  } finally {
    queue.clear();
    await queue.onIdle();
  }
  return left;
}

export interface PassOptions<T> {
  /** The path of the list, and its media type if only metadata is wanted. */
  readonly path: string;
  readonly accept?: string;
  readonly visit: Visit<T>;
  /** The pass ends at the first obstacle of one of these kinds. */
  readonly stopAt: readonly Obstacle['kind'][];
  /** Called before each page, with the number of objects seen so far. Throwing ends the pass. */
  readonly beforePage?: (seen: number) => Promise<void>;
  /** The pass ends after the page on which it has seen this many objects. */
  readonly maxObjects?: number;
}

export interface PassResult {
  readonly left: Leftovers;
  readonly seen: number;
  /** The resourceVersion of the list. An object with a later one has changed since the pass began. */
  readonly resourceVersion: string;
}

export async function runPass<T extends CustomResource>(
  client: KubeClient,
  options: PassOptions<T>,
): Promise<PassResult> {
  const { path, accept, visit, stopAt, beforePage, maxObjects = Infinity } = options;
  const left = new Leftovers();
  let seen = 0;
  let resourceVersion: string | undefined;
  for await (const { metadata, items } of client.pages<T>(path, { accept, continuesIfExpired: true })) {
    resourceVersion ??= metadata.resourceVersion;
    await beforePage?.(seen);
    await visitEach(items ?? [], visit, stopAt, left);
    seen += items?.length ?? 0;
    if (left.firstWith(stopAt) || seen >= maxObjects) break;
  }
  return { left, seen, resourceVersion: resourceVersion ?? '0' };
}
