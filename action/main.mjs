// The GitHub Action. action.yml hands over its inputs in the environment, so that no shell reads them.
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import process from 'node:process';
import { diffMarkdown } from '../src/cli/diff/markdown.ts';
import { EXIT } from '../src/cli/exit-codes.ts';
import { putComment } from './comment.mjs';

const ACCEPT_LABEL = 'flux-crds/accept';

const { INPUT_TOKEN: token, ...env } = process.env;
const { INPUT_OLD: before, INPUT_NEW: after, INPUT_PATH: path = '' } = env;
// GitHub sets GITHUB_BASE_REF only for a pull request.
const base = env.INPUT_BASE || (!before && env.GITHUB_BASE_REF ? `origin/${env.GITHUB_BASE_REF}` : '');

/** The runner obeys commands in the log, so no text of a chart or a checkout goes there. */
const log = (line) => process.stdout.write(`${line}\n`);
const quoted = (text) => text.slice(0, 2000).replaceAll('`', "'").trim();
const linesOf = (input = '') => input.split('\n').flatMap((line) => line.trim() || []);

function refuse(message) {
  log(`::error::flux-crds: ${message}`);
  process.exit(EXIT.error);
}

const failOn = (env.INPUT_FAIL_ON ?? '').toLowerCase().match(/[^\s,]+/g) ?? [];
const offline = env.INPUT_OFFLINE?.trim().toLowerCase() || 'false';
if (base ? before : !before || !after) refuse('give either the input base, or old and new');
if (failOn.some((name) => !Object.hasOwn(EXIT, name) && name !== 'incomplete'))
  refuse('the input fail-on takes refused, error, incomplete and changes');
if (offline !== 'true' && offline !== 'false') refuse('the input offline takes true or false');

const flagsFor = (flag, input) => linesOf(input).map((value) => `${flag}=${value}`);
const flags = [
  ...(path ? [`--path=${path}`] : []),
  ...flagsFor('--source', env.INPUT_SOURCE),
  ...flagsFor('--substitute', env.INPUT_SUBSTITUTE),
  ...flagsFor('--kube-version', env.INPUT_KUBE_VERSION),
  ...flagsFor('--api-versions', env.INPUT_API_VERSIONS),
  ...(offline === 'true' ? ['--offline'] : []),
  ...linesOf(env.INPUT_ARGS),
];
const checkouts = base ? [`--base=${base}`, '--', after || '.'] : ['--', before, after];
const program = join(import.meta.dirname, '..', 'dist', 'flux-crds.js');
const { stdout, stderr } = spawnSync(process.execPath, [program, 'diff', ...flags, '--output=json', ...checkouts], {
  env,
  encoding: 'utf8',
  maxBuffer: Infinity,
});
// The command prints no result if it fails as a whole.
const view = stdout ? JSON.parse(stdout) : undefined;
const { result, error: hasError, complete } = view ?? { result: 'error', error: true, complete: false };
const report = view
  ? `${diffMarkdown(view).join('\n')}\n`
  : `### The CRDs could not be compared.\n\n\`\`\`text\n${quoted(stderr ?? '')}\n\`\`\`\n`;
const { number, labels = [] } = JSON.parse(readFileSync(env.GITHUB_EVENT_PATH, 'utf8')).pull_request ?? {};
const isAccepted = result === 'refused' && labels.some(({ name }) => name.toLowerCase() === ACCEPT_LABEL);
const acceptance = isAccepted ? `\nThe label \`${ACCEPT_LABEL}\` lets this refusal pass.\n` : '';
const body = `${report}${acceptance}\n<sub>flux-crds diff${path && ` of \`${quoted(path).replace(/\s/g, ' ')}\``}</sub>\n`;
appendFileSync(env.GITHUB_STEP_SUMMARY, body);
appendFileSync(env.GITHUB_OUTPUT, `result=${result}\n`);

if (token && number) {
  const marker = `<!-- flux-crds diff ${createHash('sha256').update(path).digest('hex').slice(0, 12)} -->`;
  const pullRequest = { api: env.GITHUB_API_URL, repository: env.GITHUB_REPOSITORY, number, token };
  const isNews = result !== 'unchanged' || report.trim().includes('\n');
  await putComment(pullRequest, marker, body, isNews).catch((error) => {
    // A pull request from a fork gets a token that only reads.
    const isReadOnly = error.status === 403;
    const remedy = isReadOnly ? '. It needs the permission pull-requests: write' : '';
    log(`::${isReadOnly ? 'warning' : 'error'}::The comment was not posted: ${error.message}${remedy}`);
    if (!isReadOnly) process.exitCode = EXIT.error;
  });
}

// A refusal hides an error in `result`, and the label accepts only the refusal.
const outcomes = [!isAccepted && result, hasError && 'error', !complete && 'incomplete'];
const failure = outcomes.find((outcome) => failOn.includes(outcome));
log(`${failure ? '::error::' : ''}flux-crds diff: ${failure ?? result}. The job's summary has the report`);
if (failure) process.exitCode = EXIT[failure] || EXIT.changes;
