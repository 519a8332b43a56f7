// Serves Git repositories over HTTP on loopback, through `git http-backend`.
import { execFileSync, spawn } from 'node:child_process';
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { scratch } from './process.ts';
import { GIT_ENV, textOf } from './repos.ts';
import { serve } from './servers.ts';

async function runBackend(root, req, res) {
  const { pathname, search } = new URL(req.url, 'http://localhost');
  const env = {
    ...GIT_ENV,
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: root,
    GIT_HTTP_EXPORT_ALL: '1',
    GIT_PROTOCOL: req.headers['git-protocol'] ?? '',
    PATH_INFO: pathname.replace(/\.git\//, '/'),
    QUERY_STRING: search.slice(1),
    REQUEST_METHOD: req.method,
    CONTENT_TYPE: req.headers['content-type'] ?? '',
    HTTP_CONTENT_ENCODING: req.headers['content-encoding'] ?? '',
  };
  const backend = spawn('git', ['http-backend'], { env, stdio: ['pipe', 'pipe', 'ignore'] });
  req.pipe(backend.stdin.on('error', () => {}));
  const output = await buffer(backend.stdout);
  const end = output.indexOf('\r\n\r\n');
  const lines = output.subarray(0, end).toString().split('\r\n');
  const { Status = '200', ...headers } = Object.fromEntries(lines.map((line) => line.split(': ')));
  res.writeHead(parseInt(Status), headers).end(output.subarray(end + 4));
}

/** A file of a commit is what `writeRepo` takes, or one of these. */
export const symlink = (target) => ({ gitMode: '120000', data: target });
export const submodule = (commit) => ({ gitMode: '160000', commit });

function importedFile([path, content]) {
  if (content.commit) return [`M ${content.gitMode} ${content.commit} ${path}\n`];
  const data = content.gitMode ? content.data : textOf(content);
  return [`M ${content.gitMode ?? '100644'} inline ${path}\ndata ${Buffer.byteLength(data)}\n`, data, '\n'];
}

/** `fault` may answer a request in the server's place. `requests` lists each request as `METHOD URL`. */
export async function startGitServer() {
  const root = scratch();
  const state = { requests: [], fault: undefined };
  const server = await serve(async (req, res) => {
    state.requests.push(`${req.method} ${req.url}`);
    if (!(await state.fault?.(req, res))) await runBackend(root, req, res);
  });
  const git = (name, args, input?) =>
    execFileSync('git', [`--git-dir=${join(root, name)}`, ...args], { env: { ...process.env, ...GIT_ENV }, input })
      .toString()
      .trim();
  let seconds = 1_700_000_000;

  /** Points each of `refs` to a new commit with exactly these files, and returns its hash. Tags are annotated. */
  function commit(name, refs, files, parent?) {
    if (!existsSync(join(root, name)))
      execFileSync('git', ['init', '--quiet', '--bare', '--template=', '--initial-branch=main', join(root, name)]);
    const signature = `test <test@example.com> ${++seconds} +0000\ndata 0\n`;
    const pointTo = (ref) =>
      ref.startsWith('refs/tags/')
        ? `tag ${ref.slice('refs/tags/'.length)}\nfrom :1\ntagger ${signature}\n`
        : `reset ${ref}\nfrom :1\n\n`;
    const stream = [
      `commit refs/import\nmark :1\ncommitter ${signature}${parent ? `from ${parent}\n` : ''}deleteall\n`,
      ...Object.entries(files).flatMap(importedFile),
      ...['\nget-mark :1\n', ...refs.map(pointTo)],
    ];
    return git(name, ['fast-import', '--quiet', '--force'], Buffer.concat(stream.map((part) => Buffer.from(part))));
  }

  return Object.assign(state, {
    root,
    url: server.url,
    git,
    commit,
    requestsTo: (name) => state.requests.filter((request) => request.includes(` /${name}`)),
    stop() {
      server.stop();
      rmSync(root, { recursive: true });
    },
  });
}
