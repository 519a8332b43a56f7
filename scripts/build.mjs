import { rm } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import { build } from 'esbuild';

/** Of the Kubernetes client only the kubeconfig is used. Its generated API and its fetch would take a tenth of the memory. */
const withoutClientApi = {
  name: 'without-client-api',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^(undici|\.\/gen\/index\.js)$/ }, ({ path, importer }) =>
      importer.endsWith('@kubernetes/client-node/dist/config.js') ? { path, namespace: 'unused' } : undefined,
    );
    onLoad({ filter: /./, namespace: 'unused' }, () => ({ contents: 'module.exports = {};' }));
  },
};

/** An `import` of one of Node's modules evaluates all its lazy exports. For `http` that loads undici, which takes 4 MiB. */
const lazyBuiltins = {
  name: 'lazy-builtins',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^[\w:/]+$/ }, ({ path, kind }) =>
      kind === 'import-statement' && isBuiltin(path) ? { path, namespace: 'builtin' } : undefined,
    );
    onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule('${path}');`,
    }));
  },
};

await rm('dist', { recursive: true, force: true });
await build({
  entryPoints: { 'flux-crds': 'src/cli/main.ts', 'certificate-worker': 'src/sidecar/guard/certificate-worker.ts' },
  outdir: 'dist',
  bundle: true,
  splitting: true,
  minify: true,
  // Read only under --enable-source-maps, which costs memory.
  sourcemap: true,
  sourcesContent: false,
  platform: 'node',
  target: 'node24',
  format: 'esm',
  // The bundled CommonJS packages call require() for Node's own modules.
  banner: {
    js: "import{createRequire as __createRequire}from'node:module';const require=__createRequire(import.meta.url);",
  },
  plugins: [withoutClientApi, lazyBuiltins],
  logLevel: 'warning',
});
