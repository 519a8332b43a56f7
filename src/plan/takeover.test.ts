// Releases that ship the same CRD are bumped in a random order, and reconciled against one simulated CRD by the real rules.
import { expect, test } from 'vitest';
import { fieldsOf, text } from '../../testing/charts.ts';
import { intent, liveOf, NAME, specOf } from '../../testing/facts.ts';
import { originOf } from '../crd/marks.ts';
import { digestOf } from '../json.ts';
import { contentOf, differenceOf, pairOf } from './crd-pair.ts';
import { judge } from './judge.ts';
import { isWrite } from './verdict.ts';

const SEED = Number(process.env.SEED ?? 1);
const RUNS = Number(process.env.RUNS ?? 150);
const FIELDS = ['a', 'b', 'c', 'd'];
const BUMPS = 12;

function randomFrom(seed) {
  let draws = 0;
  return (below) => parseInt(digestOf([seed, draws++]).slice(0, 8), 16) % below;
}

function bumped(random, { name, number = 0 }) {
  const fields = FIELDS.filter(() => random(3) > 0);
  // Descriptions and rules differ between charts, so that two copies with the same fields are seldom equal.
  const schemaOf = () => ({ ...text, description: name, maxLength: 10 + random(2) });
  const spec = specOf(Object.fromEntries(fields.map((field) => [field, schemaOf()])));
  const policy = random(6) === 0 ? 'Create' : 'CreateReplace';
  return { name, number: number + 1, fields, spec, policy, forces: policy === 'CreateReplace' && random(6) === 0 };
}

const ownerOf = ({ live }) => live && originOf(live.metadata)?.name;
const liveFields = ({ live }) => (live ? fieldsOf(live) : []);

/** Judges the release's copy, and answers each need as a cluster without objects would. */
function judgeIn(cluster, { name, number, spec, policy, forces }, kind) {
  const { live, releases } = cluster;
  const why = intent({
    kind,
    policy,
    lossAccepted: forces,
    release: { namespace: 'shop', name, helmName: name, helmNamespace: 'shop' },
    chart: { name, version: `${number}.0.0` },
  });
  const digest = digestOf(spec);
  const pair = pairOf({ name: NAME, spec, digest, templated: false }, live, why);
  const facts = {
    name: NAME,
    templated: false,
    copy: { digest },
    live: live && { metadata: live.metadata, diffToChart: differenceOf(pair.diffToChart) },
    otherOwner: { exists: true, ships: true, hasPolicy: true, forces: releases.get(ownerOf(cluster))?.forces },
    rendered: { hookMayWriteCrds: false, versions: [] },
    validity: { findings: [] },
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

/** Reconciles one release, checks what it does to a CRD of another, and returns whether it wrote. */
function reconcile(cluster, release, kind) {
  const { verdict, content, marks } = judgeIn(cluster, release, kind);
  if (!isWrite(verdict)) return false;
  const formerOwner = ownerOf(cluster);
  const before = liveFields(cluster);
  cluster.live = liveOf(JSON.parse(content.spec), marks);
  if (formerOwner === undefined || formerOwner === release.name) return true;
  cluster.takeovers.push(release.name);
  if (!release.forces) {
    expect(release.fields).toEqual(expect.arrayContaining(before));
    expect(liveFields(cluster).length).toBeGreaterThan(before.length);
  }
  return true;
}

function settle(cluster, random) {
  for (let rounds = 0; ; rounds++) {
    expect(rounds, 'the releases come to rest').toBeLessThan(6);
    const releases = [...cluster.releases.values()];
    const order = random(2) === 0 ? releases : releases.reverse();
    if (!order.map((release) => reconcile(cluster, release, 'narrowing')).includes(true)) return;
  }
}

test.for([[['ingress', 'crds']], [['ingress', 'crds', 'mesh']]])(
  '%s never take turns, whatever the order of their bumps',
  ([names]) => {
    let takeovers = 0;
    for (let seed = SEED; seed < SEED + RUNS; seed++) {
      const random = randomFrom(seed);
      const cluster = { live: undefined, releases: new Map(), takeovers: [] };
      for (let bumps = 0; bumps < BUMPS; bumps++) {
        const name = names[random(names.length)];
        const release = bumped(random, cluster.releases.get(name) ?? { name });
        cluster.releases.set(name, release);
        reconcile(cluster, release, 'upgrade');
        // The other releases may or may not be reconciled before the next bump.
        if (random(4) === 0) continue;
        takeovers += cluster.takeovers.splice(0).length;
        settle(cluster, random);

        const context = `SEED=${seed}, bump ${bumps}`;
        expect(cluster.takeovers, context).toEqual([...new Set(cluster.takeovers)]);
        const fields = liveFields(cluster);
        const isFuller = (other) =>
          other.fields.length > fields.length && fields.every((field) => other.fields.includes(field));
        const owner = cluster.releases.get(ownerOf(cluster));
        const contenders = [...cluster.releases.values()].filter(({ policy }) => policy === 'CreateReplace');
        if (!owner.forces) expect(contenders.filter(isFuller), context).toEqual([]);
      }
    }
    expect(takeovers).toBeGreaterThan(RUNS / 2);
  },
);
