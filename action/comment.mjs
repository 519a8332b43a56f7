/* global fetch, AbortSignal */

const PAGE = 100;

/** Keeps one comment of a pull request up to date. Without `create`, none is made where there is none. */
export async function putComment({ api, repository, number, token }, marker, body, create) {
  async function request(method, path, content) {
    const response = await fetch(`${api}${path}`, {
      method,
      headers: {
        Accept: 'application/vnd.github+json',
        Authorization: `Bearer ${token}`,
        'Content-Type': 'application/json',
      },
      body: content && JSON.stringify(content),
      signal: AbortSignal.timeout(30_000),
    });
    if (response.ok) return response.json();
    throw Object.assign(new Error(`${method} ${path} gave ${response.status}`), { status: response.status });
  }

  // The token of a workflow or an app has no user. Anyone can type the marker, and could then edit the report.
  const me = await request('GET', '/user').catch((error) => {
    if (error.status !== 403) throw error;
  });
  const isOurs = ({ user, body: text }) => (me ? user?.id === me.id : user?.type === 'Bot') && text?.startsWith(marker);

  const issues = `/repos/${repository}/issues`;
  const content = { body: `${marker}\n${body}` };
  for (let page = 1; ; page++) {
    const comments = await request('GET', `${issues}/${number}/comments?per_page=${PAGE}&page=${page}`);
    const earlier = comments.find(isOurs);
    if (earlier?.body.trim() === content.body.trim()) return;
    if (earlier) return void (await request('PATCH', `${issues}/comments/${earlier.id}`, content));
    if (comments.length < PAGE) break;
  }
  if (create) await request('POST', `${issues}/${number}/comments`, content);
}
