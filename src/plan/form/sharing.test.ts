// Releases that ship the same CRD are bumped in a random order, and reconciled against one simulated CRD by the real rules.
import { expect, test } from 'vitest';
import { object, text, version } from '../../../testing/charts.ts';
import { intent, liveOf, NAME, specOf } from '../../../testing/facts.ts';
import { compare } from '../../crd/compare.ts';
import { originOf } from '../../crd/marks.ts';
import { sharersOf } from '../../crd/sharing.ts';
import { digestOf } from '../../json.ts';
import { contentOf, differenceOf, pairOf } from './crd-pair.ts';
import { goalOf } from './goal.ts';
import { judge } from '../judge.ts';
import { isWrite } from '../verdict.ts';

const SEED = Number(process.env.SEED ?? 1);
const RUNS = Number(process.env.RUNS ?? 100);
const BUMPS = 10;

function randomFrom(seed) {
  let draws = 0;
  return (below) => parseInt(digestOf([seed, draws++]).slice(0, 8), 16) % below;
}

function bumped(random, { name, number = 0 }) {
  const some = (entries) => Object.fromEntries(Object.entries(entries).filter(() => random(3) > 0));
  // Descriptions and rules differ between charts, so that two copies with the same fields are seldom equal.
  const leaf = () => ({ ...text, description: name, maxLength: 10 + random(2) });
  const fields = some({
    a: leaf(),
    nested: object(some({ b: leaf(), c: leaf() })),
    list: { type: 'array', items: object(some({ d: leaf(), e: leaf() })) },
    choice: { ...text, enum: ['x', ...Object.keys(some({ y: 1, z: 1 }))] },
  });
  const others = Object.keys(some({ v1beta1: 1, v2: 1 })).map((other) => version(other, fields, { storage: false }));
  const spec = specOf({}, { versions: [version('v1', fields), ...others] });
  return { name, number: number + 1, spec, forces: random(8) === 0 };
}

const ownerOf = ({ live }) => live && originOf(live.metadata)?.name;

/** Judges the release's copy, and answers each need as a cluster without objects would. */
function judgeIn(cluster, { name, number, spec, forces }, kind) {
  const { live, releases } = cluster;
  const why = intent({
    kind,
    lossAccepted: forces,
    release: { namespace: 'shop', name, helmName: name, helmNamespace: 'shop' },
    chart: { name, version: `${number}.0.0` },
  });
  const sharers = live ? sharersOf(live.metadata).filter((key) => key !== `shop/${name}`) : [];
  const copies = ownerOf(cluster) === name ? sharers.map((key) => releases.get(key.slice('shop/'.length)).spec) : [];
  const shipped = { name: NAME, spec, digest: digestOf(spec), templated: false };
  const pair = pairOf({ ...shipped, spec: live ? goalOf(shipped, live, copies, why) : spec }, live, why);
  const nothing = { count: 0, named: [], clients: [], users: [] };
  const facts = {
    name: NAME,
    templated: false,
    copy: { digest: shipped.digest },
    live: live && { metadata: live.metadata, diffToChart: differenceOf(pair.diffToChart) },
    otherOwner: { exists: true, ships: true, forces: releases.get(ownerOf(cluster))?.forces },
    sharers,
    rendered: { hookMayWriteCrds: false, versions: [] },
    validity: { findings: [] },
    usage: { depth: 'all', ...nothing },
  };
  for (;;) {
    const answer = judge(why, facts);
    if (answer.need === 'content') facts.content = contentOf(pair, answer.shape);
    else if (answer.need === 'objects') facts.objects = { losses: [], own: answer.own };
    else if (answer.need === 'dry-run') facts.dryRun = { changesSpec: !facts.content.same };
    else if (answer.need) throw new Error(`the simulation has no ${answer.need}`);
    else return answer;
  }
}

/** Lists the fields, versions and enum values of a release's copy that the live CRD lacks. */
const lacking = ({ live }, { spec }) =>
  compare(live, spec).changes.filter(({ kind, values }) => kind === 'added' || values === 'more' || values === 'other');

/** Reconciles one release, and returns whether it wrote. */
function reconcile(cluster, release, kind) {
  const { verdict, content, marks } = judgeIn(cluster, release, kind);
  if (!isWrite(verdict)) return false;
  const formerOwner = ownerOf(cluster);
  const before = cluster.live?.metadata ?? {};
  const annotations = { ...before.annotations, ...marks.annotations };
  cluster.live = liveOf(JSON.parse(content.spec), { ...before, ...marks, annotations });
  if (formerOwner && !release.forces) expect(ownerOf(cluster)).toBe(formerOwner);
  return true;
}

test.for([[['ingress', 'crds']], [['ingress', 'crds', 'mesh']]])(
  '%s each have what they ship, and never take turns, whatever the order of their bumps',
  ([names]) => {
    for (let seed = SEED; seed < SEED + RUNS; seed++) {
      const random = randomFrom(seed);
      const cluster = { live: undefined, releases: new Map() };
      for (let bumps = 0; bumps < BUMPS; bumps++) {
        const context = `SEED=${seed}, bump ${bumps}`;
        const name = names[random(names.length)];
        const others = [...cluster.releases.values()].filter((other) => other.name !== name);
        const release = bumped(random, cluster.releases.get(name) ?? { name });
        const all = [...cluster.releases.set(name, release).values()];
        const isAnyForced = all.some(({ forces }) => forces);

        reconcile(cluster, release, 'upgrade');
        expect(lacking(cluster, release), `${context}: Helm runs`).toEqual([]);
        reconcile(cluster, release, 'narrowing');
        // A takeover under crds.force comes before the former owner has noted itself as a sharer.
        if (!isAnyForced)
          expect(
            others.flatMap((other) => lacking(cluster, other)),
            context,
          ).toEqual([]);

        for (let rounds = 0; all.map((each) => reconcile(cluster, each, 'narrowing')).includes(true); rounds++)
          expect(rounds, `${context}: the releases come to rest`).toBeLessThan(3);
        expect(
          all.flatMap((each) => lacking(cluster, each)),
          context,
        ).toEqual([]);
      }
    }
  },
);
