// Writes a diff as a pull-request comment. Text from a chart or a checkout appears only inside a code fence, where it
// cannot format anything, add a link or mention anyone.
import type { DiffView } from '../../diff/types.ts';
import { capped } from '../terminal.ts';
import { sectionsOf, type Section } from './sections.ts';
import { verdictOf } from './verdict.ts';

/** GitHub allows a comment 65,536 characters. This limit is in bytes, and leaves room for the titles and a footer. */
const MAX_COMMENT_BYTES = 60_000;
const MAX_LINE_LENGTH = 600;
const MAX_UNFOLDED_LINES = 15;

/** Keeps a text from ending its fence, and from passing for a tag in a renderer that is not CommonMark. */
function sanitized(text: string): string {
  const clipped = text.length > MAX_LINE_LENGTH ? `${text.slice(0, MAX_LINE_LENGTH).toWellFormed()}...` : text;
  return clipped
    .replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, '?')
    .replaceAll('`', "'")
    .replace(/<(?=[A-Za-z/!?])/g, '< ');
}

function linesThatFit(lines: readonly string[], maxBytes: number): readonly string[] {
  let bytes = 0;
  const firstTooMany = lines.findIndex((line) => (bytes += Buffer.byteLength(line) + 1) > maxBytes);
  return firstTooMany < 0 ? lines : capped(lines, firstTooMany);
}

function sectionMarkdown({ title, lines, isDetail }: Section, maxBytes: number): string[] {
  const fence = ['```text', ...linesThatFit(lines.map(sanitized), maxBytes), '```'];
  if (!isDetail || lines.length <= MAX_UNFOLDED_LINES) return ['', `**${title}**`, '', ...fence];
  return ['', `<details><summary>${title}</summary>`, '', ...fence, '', '</details>'];
}

export function diffMarkdown(view: DiffView): string[] {
  const sections = sectionsOf(view);
  const bytesEach = MAX_COMMENT_BYTES / sections.length;
  return [`### ${verdictOf(view)}`, ...sections.flatMap((section) => sectionMarkdown(section, bytesEach))];
}
