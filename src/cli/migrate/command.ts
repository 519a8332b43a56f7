// `flux-crds migrate` has src/migrate move the objects of some CRDs to another API version, and prints the results.
import PQueue from 'p-queue';
import { InputError, messageOf } from '../../errors.ts';
import { FluxApi } from '../../flux/api.ts';
import { KubeClient } from '../../kube/client.ts';
import { connect, type ConnectionFlags } from '../../kube/connection.ts';
import { migrateCrd, type ManualMigrationOptions } from '../../migrate/manual-migration.ts';
import { counted } from '../../report/wording.ts';
import { EXIT } from '../exit-codes.ts';
import { keepHeapSmall } from '../../heap.ts';
import { Progress } from '../progress.ts';
import { print, warn } from '../terminal.ts';
import { resultView } from './view.ts';
import { listCandidates } from '../../migrate/candidates.ts';
import { namesFromArguments } from '../options.ts';

export type MigrateFlags = ConnectionFlags & ManualMigrationOptions;

export async function migrate(crds: readonly string[], flags: MigrateFlags): Promise<void> {
  if (flags.all && crds.length > 0) throw new InputError('name CRDs or pass --all, not both');
  if (!flags.all && crds.length === 0) throw new InputError('name a CRD, or pass --all');
  keepHeapSmall();
  const interrupt = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(name, () => interrupt.abort());
  const { signal } = interrupt;
  const api = new FluxApi(new KubeClient(connect(flags)));
  const context = { api, options: flags, queue: new PQueue({ concurrency: 1 }), signal, progress: new Progress() };
  const names = flags.all ? await listCandidates(api.client) : namesFromArguments(crds);

  const exitCodes: number[] = [EXIT.unchanged];
  let upToDate = 0;
  const migrateAndPrint = async (name: string): Promise<void> => {
    try {
      for await (const result of migrateCrd(context, name)) {
        const { line, warnings = [], exitCode = EXIT.unchanged } = resultView(name, result, signal.aborted);
        // With --all, the CRDs that have nothing to migrate are counted instead of listed.
        if (flags.all && result.kind === 'up-to-date') upToDate++;
        else if (line) print([line]);
        warnings.forEach(warn);
        exitCodes.push(exitCode);
      }
    } catch (error) {
      if (error !== signal.reason) warn(`${name}: ${messageOf(error)}`);
      exitCodes.push(EXIT.error);
    }
  };
  await Promise.all(names.map(migrateAndPrint));
  if (signal.aborted && flags.all) warn('interrupted, and nothing is lost. Run this again');
  else if (flags.all) print([`Checked ${counted(names.length, 'CRD')}, of which ${upToDate} had nothing to migrate.`]);
  process.exitCode = Math.max(...exitCodes);
}
