// npm's `prepare`: builds dist/, also in the clone that `npm install --global GIT_URL` makes.
import { execSync } from 'node:child_process';
import { existsSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import process from 'node:process';

// npm passes --global on to the install that should fetch the clone's dependencies. That one fetches none, and links
// the clone into the global folder, where the link would outlive it (npm/cli#8440).
if (process.env.npm_config_global === 'true' && !existsSync('node_modules')) {
  const installed = join(process.env.npm_config_global_prefix, 'lib', 'node_modules', 'flux-crds');
  if (process.env._PACOTE_NO_PREPARE_) process.exit(0);
  if (process.cwd().includes('git-clone') && existsSync(installed) && realpathSync(installed) === process.cwd()) {
    unlinkSync(installed);
    mkdirSync(installed);
  }
  execSync('npm ci --global=false --prefix=. --include=dev --ignore-scripts', { stdio: 'inherit' });
}
await import('./build.mjs');
