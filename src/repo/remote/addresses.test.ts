import { expect, test } from 'vitest';
import { checkGitUrl, parseRemoteBase } from './addresses.ts';

test.for([
  ['github.com/acme/app/config/crd?ref=v1', 'https://github.com/acme/app', 'config/crd', 'v1'],
  ['GitHub.com:acme/app', 'https://github.com/acme/app', '', 'HEAD'],
  ['http://github.com/acme/app//crds/?version=v1&timeout=90', 'https://github.com/acme/app', 'crds', 'v1'],
  ['ssh://git@github.com/acme/app.git/crds?version=a&ref=b', 'git@github.com:acme/app.git', 'crds', 'b'],
  ['git@example.com:acme/app/crds?ref=feature/x', 'git@example.com:acme/app', 'crds', 'feature/x'],
  ['git::https://example.com/group/sub/app//crds', 'https://example.com/group/sub/app', 'crds', 'HEAD'],
  ['HTTPS://example.com:8443/group/sub/app.git', 'https://example.com:8443/group/sub/app.git', '', 'HEAD'],
  ['https://example.com/org/project/_git/app/crds', 'https://example.com/org/project/_git/app', 'crds', 'HEAD'],
  ['ssh://git@example.com:2222/acme/app//a/../b', 'ssh://git@example.com:2222/acme/app', 'b', 'HEAD'],
])('the remote base %s', ([entry, url, folder, ref]) => {
  expect(parseRemoteBase(entry)).toMatchObject({ url, folder, ref });
  expect(() => checkGitUrl(url)).not.toThrow();
});

test.for([
  'https://example.com/crds.yaml',
  'https://example.com/acme/app//../other',
  'file:///srv/git/app//crds',
  'git://example.com/acme/app',
  'oci://example.com/acme/app',
])('%s is no remote base', (entry) => {
  expect(parseRemoteBase(entry)).toBeUndefined();
});

test.for([
  '',
  '/srv/git/app',
  'file:///srv/git/app',
  'git://example.com/app',
  'ext::sh',
  'https::https://example.com/app',
  '-oOption=x@example.com:app',
  'ssh://-oOption=x/app',
  'ssh://-user@example.com/app',
  'ssh://$(id)@example.com/app',
  'ssh://example.com`id`/app',
  'git@example.com:-app',
  'https://example.com/app\nhost=other',
])('git is not given %j', (url) => {
  expect(() => checkGitUrl(url)).toThrow('not an HTTP, HTTPS or SSH address');
});
