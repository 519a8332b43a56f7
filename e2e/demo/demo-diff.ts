import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { chart, crd, integer, text } from '../../testing/charts.ts';
import { cli, scratch } from '../../testing/process.ts';
import { helmRelease, helmRepository, kustomization, widget, writeBump } from '../../testing/repos.ts';
import { startFileServer } from '../../testing/servers.ts';

const FIELDS = {
  '1.0.0': { size: integer, color: text },
  '2.0.0': { size: { ...integer, maximum: 10 }, shape: text },
};

/** Prints `flux-crds diff` on a pull request that bumps one chart, with its output. It needs no cluster. */
export async function demoDiff(indent = '   ') {
  const [folder, files] = [scratch(), await startFileServer()];
  try {
    for (const [version, fields] of Object.entries(FIELDS))
      await files.publish(chart('app', version, { crds: [crd('Widget', 'shop.example.com', fields)] }));
    await files.publish(chart('web', '3.1.0', { templates: [widget('banner', { color: 'blue' })] }));
    writeBump(folder, (version) => ({
      'clusters/prod/apps.yaml': [kustomization('apps', './apps'), helmRepository(files.url)],
      'apps/releases.yaml': [helmRelease('app', 'app', version), helmRelease('web', 'web', '3.1.0')],
      'apps/widgets.yaml': [
        widget('red', { color: 'red' }),
        widget('huge', { size: 50 }),
        widget('plain', { size: 1 }),
      ],
    }));
    const args = ['diff', 'old', 'new', '--path', 'clusters/prod'];
    const { code, stdout, stderr } = await cli(args, { cwd: folder, env: { XDG_CACHE_HOME: folder } });
    assert.equal(code, 3, stdout + stderr);
    for (const line of [`$ flux-crds ${args.join(' ')}`, ...stdout.trimEnd().split('\n')])
      console.log(line && indent + line);
  } finally {
    files.stop();
    rmSync(folder, { recursive: true });
  }
}
