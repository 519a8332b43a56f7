#!/usr/bin/env node
import { CommanderError } from 'commander';
import { messageOf } from '../errors.ts';
import { EXIT } from './exit-codes.ts';
import { buildProgram } from './program.ts';
import { printable } from './terminal.ts';

// A reader such as `head` may close the pipe early. The command goes on, so that its exit code speaks for all its work.
for (const stream of [process.stdout, process.stderr])
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') process.exit(EXIT.error);
  });
// Node's own code for a crash is 1, which `plan` uses for "changes".
process.on('uncaughtException', (error) => {
  process.stderr.write(`flux-crds: ${error.stack ?? error.message}\n`);
  process.exit(EXIT.error);
});

try {
  await buildProgram().parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError)) process.stderr.write(`flux-crds: ${printable(messageOf(error))}\n`);
  process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : EXIT.error;
}
