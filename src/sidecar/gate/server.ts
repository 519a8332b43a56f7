import { createServer, type Server, type ServerResponse } from 'node:http';
import type { Logger } from 'pino';
import { messageOf } from '../../errors.ts';
import { withTimeout } from '../../concurrency.ts';
import type { Metrics } from '../metrics.ts';
import { requestPathOf } from '../watch/summaries.ts';
import { notYet, type Answer } from './gate.ts';

/** The deadline for a whole request. helm-controller gives up after 30 s, and before v1.5.5 it never does. */
const ANSWER_DEADLINE_MS = 15_000;
const MAX_PHRASE_CHARS = 700;

/**
 * Builds the HTTP reason phrase, which is all that helm-controller shows of an answer. Before v1.5.5, helm-controller
 * uses the phrase as a format string, so `%` is replaced.
 */
function reasonPhrase(cause: string): string {
  const line = `flux-crds: ${cause}`.replace(/\s+/g, ' ').replace(/[^ -~]|%/g, '?');
  return line.length > MAX_PHRASE_CHARS ? `${line.slice(0, MAX_PHRASE_CHARS - 3)}...` : line;
}

function respond(response: ServerResponse, answer: Answer): void {
  if (answer.status === 307) response.writeHead(307, { Location: new URL(answer.url).href }).end();
  else
    response
      .writeHead(answer.status, reasonPhrase(answer.cause), { 'Content-Type': 'text/plain; charset=utf-8' })
      .end(`${answer.cause}\n`);
}

/**
 * The gate never answers 429 or 5xx, because helm-controller would retry those for minutes and block a worker
 * meanwhile.
 */
export function gateServer(answer: (path: string) => Promise<Answer>, metrics: Metrics, log: Logger): Server {
  async function decide(method: string | undefined, path: string | undefined): Promise<Answer> {
    if (method !== 'GET' || path === undefined) return notYet('the gate serves only GET');
    try {
      return (await withTimeout(ANSWER_DEADLINE_MS, answer(path))) ?? notYet('the cluster is slow to answer');
    } catch (error) {
      return notYet(messageOf(error));
    }
  }

  const server = createServer((request, response) => {
    const stopTimer = metrics.gateDuration.startTimer();
    const path = requestPathOf(`http://gate${request.url ?? ''}`);
    void decide(request.method, path).then((result) => {
      respond(response, result);
      stopTimer({ code: result.status });
      metrics.gateAnswers.inc({ code: result.status });
      const fields = { path: path?.split('?')[0], code: result.status };
      if (result.status === 307) log.debug(fields, 'gate opened');
      else log.info({ ...fields, cause: result.cause }, 'gate closed');
    });
  });
  server.on('clientError', (error: Error & { rawPacket?: Buffer }, socket) => {
    if (error.rawPacket?.[0] === 0x16)
      log.error('helm-controller spoke TLS to the gate: an https:// artifact URL needs kustomize/sidecar-no-gate');
    socket.destroy();
  });
  return server;
}
