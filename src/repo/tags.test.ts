import { expect, onTestFinished, test } from 'vitest';
import { serve } from '../../testing/servers.ts';
import { highestTag, resolveSelector } from './tags.ts';

test.for([
  ['1.x', '', 'v1.10.0'],
  ['<1.10', '', '1.9.0_build'],
  ['>=0-0', '-rc', '2.0.0-rc.1'],
  ['3.x', '', undefined],
])('the range %s with the filter "%s" takes %s', ([range, filter, tag]) => {
  expect(highestTag(['latest', 'v1.10.0', '1.9.0_build', '2.0.0-rc.1', '2.1.0'], range, filter)).toBe(tag);
});

test('tags are listed page by page with an anonymous token, and a private registry is left to Helm', async () => {
  const server = await serve((req, res) => {
    const challenge = { 'WWW-Authenticate': `Bearer realm="${server.url}/token",service="registry"` };
    if (req.url.startsWith('/token')) res.writeHead(req.url.includes('public') ? 200 : 403).end('{"token":"t"}');
    else if (req.headers.authorization !== 'Bearer t') res.writeHead(401, challenge).end();
    else if (req.url.includes('last')) res.end('{"tags":["v1.2.0"]}');
    else res.writeHead(200, { Link: `<${req.url}?last=1>; rel="next"` }).end('{"tags":["v1.1.0"]}');
  });
  onTestFinished(server.stop);
  const at = (name) => ({ ref: `${server.url.replace('http', 'oci')}/${name}` });
  const range = { range: '1.x', filter: '' };
  expect(await resolveSelector(at('public'), range)).toEqual({ ref: `${at('public').ref}:v1.2.0` });
  expect(await resolveSelector(at('private'), range)).toEqual({ ...at('private'), version: '1.x' });
  await expect(resolveSelector(at('private'), { ...range, filter: 'rc' })).rejects.toThrow('helm has no semverFilter');
  await expect(resolveSelector(at('private'), { tag: 'latest' })).rejects.toThrow('does not show its tag latest');
});
