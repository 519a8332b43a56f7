import { counted } from '../report/wording.ts';
import { worstFirst, capped, changeLines, notFollowedLines, notableCrds, objectLine } from './diff-view.ts';
import { titleOf, verdictOf, type DiffView, type ReleaseView } from './diff-view.ts';

// A pull-request comment. Text from a chart or a checkout stands only in code, where it can neither format, link nor
// mention.

/** GitHub takes 65,536 characters. This is in bytes, and leaves room for a marker or a footer. */
const MOST_BYTES = 60_000;
const LONGEST_LINE = 400;
const MOST_SHOWN = 10;
/** How many lines each list gets. The first with which the comment fits is taken. */
const DETAIL = [200, 50, 15, 5, 1];

/** Nothing in it can end a code span or a fence, or pass for a tag with a reader that is not CommonMark. */
function plain(text: string): string {
  const clipped = text.length > LONGEST_LINE ? `${text.slice(0, LONGEST_LINE).toWellFormed()}...` : text;
  return clipped
    .replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, '?')
    .replaceAll('`', "'")
    .replace(/<(?=[A-Za-z/!?])/g, '< ');
}

const code = (text: string): string => `\`${plain(text) || ' '}\``;
const html = (text: string): string =>
  `<code>${plain(text).replace(/[^\w ./:,+-]/gu, (char) => `&#${char.codePointAt(0) ?? 0};`)}</code>`;
const fence = (language: string, lines: readonly string[]): string[] =>
  lines.length > 0 ? [`\`\`\`${language}`, ...lines.map(plain), '```', ''] : [];
const folded = (summary: string, lines: readonly string[]): string[] => [
  `<details><summary>${summary}</summary>`,
  '',
  ...lines,
  '</details>',
  '',
];

function releaseBlock(release: ReleaseView, most: number): string[] {
  const { objects, notes, compared } = release;
  const crds = notableCrds(release);
  const counts = [...Map.groupBy(crds, ({ action }) => action)].map(([action, { length }]) => `${length} ${action}`);
  const summary = [...counts.sort(), ...(notes.length > 0 ? [counted(notes.length, 'note')] : [])].join(', ');
  const shown = crds
    .toSorted((a, b) => Number(b.action === 'refused') - Number(a.action === 'refused'))
    .slice(0, most * 10);
  const lines = [
    ...fence('text', capped(objects.map(objectLine), most)),
    ...shown.flatMap((crd) => [
      `${code(crd.name)}: **${crd.action}**${crd.reason && ` ${code(crd.reason)}`}`,
      '',
      ...fence(
        'diff',
        changeLines(crd).flatMap((changes) => capped(changes, most)),
      ),
    ]),
    ...(shown.length < crds.length ? [`And ${crds.length - shown.length} more.`, ''] : []),
    ...fence('text', capped(notes, most)),
  ];
  const title = html(titleOf(release));
  return lines.length > 0
    ? folded(`${title}: ${summary || counted(objects.length, 'object')}`, lines)
    : compared
      ? [`${code(titleOf(release))}: no CRD changes`, '']
      : [];
}

/** What a reviewer must see without unfolding anything. */
function headline(view: DiffView): string[] {
  const releases = worstFirst(view.releases);
  const causes = [
    ...releases.flatMap(({ objects }) =>
      objects.map(
        ({ file, kind, object, message }) => `- ${code(`${kind} ${object}`)} in ${code(file)}: ${code(message)}`,
      ),
    ),
    ...releases.flatMap(({ crds, objects }) =>
      crds
        .filter(({ action }) => action === 'refused' && objects.length === 0)
        .map(({ name, reason }) => `- ${code(name)}: ${code(reason)}`),
    ),
    ...releases.flatMap(({ deleted }) => deleted.map((name) => `- ${code(name)} may be deleted with its objects`)),
    ...releases
      .filter(({ compared }) => !compared)
      .map((release) => `- ${code(titleOf(release))}: ${code(release.notes[0] ?? '')}`),
    ...view.notFollowed
      .filter(({ error }) => error)
      .map(({ subject, message }) => `- ${code(subject)}: ${code(message)}`),
  ];
  const more = causes.length > MOST_SHOWN ? [`- And ${causes.length - MOST_SHOWN} more.`] : [];
  const list = causes.length > 0 ? [...causes.slice(0, MOST_SHOWN), ...more, ''] : [];
  return [`### ${verdictOf(view)}`, '', ...list];
}

const bytesOf = (lines: readonly string[]): number => lines.reduce((sum, line) => sum + Buffer.byteLength(line) + 1, 0);

export function diffMarkdown(view: DiffView): string[] {
  const head = headline(view);
  const gaps = notFollowedLines(view);
  const room = MOST_BYTES - bytesOf(head);
  let blocks: string[][] = [];
  for (const most of DETAIL) {
    blocks = [
      ...worstFirst(view.releases).map((release) => releaseBlock(release, most)),
      ...(gaps.length > 0 ? [folded(`Not followed: ${gaps.length}`, fence('text', capped(gaps, most)))] : []),
    ];
    if (bytesOf(blocks.flat()) <= room) return [...head, ...blocks.flat()];
  }
  let used = 0;
  const fitting = blocks.filter((block) => (used += bytesOf(block)) <= room);
  const rest = `No room is left for ${counted(blocks.length - fitting.length, 'more section')}. \`-o json\` has all.`;
  return [...head, ...fitting.flat(), rest];
}
