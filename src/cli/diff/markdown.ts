import { counted } from '../../report/wording.ts';
import { ownersOf, capped, changeLines, notFollowedLines, notableCrds, objectLine } from './view.ts';
import { tallyLines, titleOf, unexplainedHold, unknownLines, verdictOf } from './view.ts';
import type { DiffView, OwnerView } from '../../diff/types.ts';

// Writes a diff as a pull-request comment. Text from a chart or a checkout appears only inside code, where it cannot
// format anything, add a link or mention anyone.

/** GitHub allows a comment 65,536 characters. This limit is in bytes, and leaves room for a marker or a footer. */
const MAX_COMMENT_BYTES = 60_000;
/** The CRDs of one release may take half of the comment, so that even a very large release has a section. */
const MAX_CRD_BYTES_PER_RELEASE = MAX_COMMENT_BYTES / 2;
const MAX_LIST_LINES = 25;
const MAX_LINE_LENGTH = 400;
const MAX_HEADLINE_CAUSES = 10;

/** Keeps a text from ending a code span or a fence, and from passing for a tag in a renderer that is not CommonMark. */
function sanitized(text: string): string {
  const clipped = text.length > MAX_LINE_LENGTH ? `${text.slice(0, MAX_LINE_LENGTH).toWellFormed()}...` : text;
  return clipped
    .replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, '?')
    .replaceAll('`', "'")
    .replace(/<(?=[A-Za-z/!?])/g, '< ');
}

const code = (text: string): string => `\`${sanitized(text) || ' '}\``;
/** Writes code inside a `<summary>`, where Markdown does not apply. */
const htmlCode = (text: string): string =>
  `<code>${sanitized(text).replace(/[^\w ./:,+-]/gu, (char) => `&#${char.codePointAt(0) ?? 0};`)}</code>`;
const fence = (language: string, lines: readonly string[]): string[] =>
  lines.length > 0 ? [`\`\`\`${language}`, ...lines.map(sanitized), '```', ''] : [];
const folded = (summary: string, lines: readonly string[]): string[] => [
  `<details><summary>${summary}</summary>`,
  '',
  ...lines,
  '</details>',
  '',
];

const bytesOf = (lines: readonly string[]): number => lines.reduce((sum, line) => sum + Buffer.byteLength(line) + 1, 0);

/** Takes blocks of lines in order, and skips each block for which too few bytes are left. */
function blocksThatFit(blocks: readonly string[][], maxBytes: number): { lines: string[]; leftOut: number } {
  const kept: string[][] = [];
  let bytesLeft = maxBytes;
  for (const block of blocks) {
    const bytes = bytesOf(block);
    if (bytes > bytesLeft) continue;
    kept.push(block);
    bytesLeft -= bytes;
  }
  return { lines: kept.flat(), leftOut: blocks.length - kept.length };
}

const textList = (lines: readonly string[]): string[] => fence('text', capped(lines, MAX_LIST_LINES));

function crdBlock(crd: OwnerView['crds'][number]): string[] {
  const changes = changeLines(crd).flatMap((lines) => capped(lines, MAX_LIST_LINES));
  return [`${code(crd.name)}: **${crd.action}**${crd.reason && ` ${code(crd.reason)}`}`, '', ...fence('diff', changes)];
}

/** Says what a release's folded section holds, as in `1 refused, 3 upgrade, 2 notes`. */
function summaryOf(owner: OwnerView): string {
  const byAction = Map.groupBy(notableCrds(owner), ({ action }) => action);
  const counts = [...byAction].map(([action, crds]) => `${crds.length} ${action}`).sort();
  if (owner.notes.length > 0) counts.push(counted(owner.notes.length, 'note'));
  return counts.join(', ') || counted(owner.objects.length, 'object');
}

function ownerSection(owner: OwnerView): string[] {
  const refusedFirst = notableCrds(owner).toSorted(
    (a, b) => Number(b.action === 'refused') - Number(a.action === 'refused'),
  );
  const crds = blocksThatFit(refusedFirst.map(crdBlock), MAX_CRD_BYTES_PER_RELEASE);
  const lines = [
    ...textList(owner.objects.map(objectLine)),
    ...crds.lines,
    ...(crds.leftOut > 0 ? [`And ${counted(crds.leftOut, 'more CRD')}. \`-o json\` has all.`, ''] : []),
    ...textList(owner.notes),
  ];
  return lines.length > 0 ? folded(`${htmlCode(titleOf(owner))}: ${summaryOf(owner)}`, lines) : [];
}

/** The verdict and its first causes, which a reviewer must see without unfolding anything. */
function headline(view: DiffView): string[] {
  const owners = ownersOf(view);
  const causes = [
    ...owners.flatMap(({ objects }) =>
      objects.map(
        ({ file, kind, object, message }) => `- ${code(`${kind} ${object}`)} in ${code(file)}: ${code(message)}`,
      ),
    ),
    ...owners.flatMap(({ crds, objects }) =>
      crds
        .filter(({ action }) => action === 'refused' && objects.length === 0)
        .map(({ name, reason }) => `- ${code(name)}: ${code(reason)}`),
    ),
    ...owners.flatMap(unexplainedHold).map((hold) => `- ${code(hold)}`),
    ...owners.flatMap(({ deleted }) => deleted.map((name) => `- ${code(name)} may be deleted with its objects`)),
    ...owners
      .filter(({ compared }) => !compared)
      .map((owner) => `- ${code(titleOf(owner))}: ${code(owner.notes[0] ?? '')}`),
    ...view.notFollowed
      .filter(({ error }) => error)
      .map(({ subject, message }) => `- ${code(subject)}: ${code(message)}`),
  ];
  const more = causes.length > MAX_HEADLINE_CAUSES ? [`- And ${causes.length - MAX_HEADLINE_CAUSES} more.`] : [];
  const list = causes.length > 0 ? [...causes.slice(0, MAX_HEADLINE_CAUSES), ...more, ''] : [];
  return [`### ${verdictOf(view)}`, '', ...tallyLines(view), ...list, ...unknownLines(view)];
}

export function diffMarkdown(view: DiffView): string[] {
  const head = headline(view);
  const sections = ownersOf(view).map(ownerSection);
  const notFollowed = notFollowedLines(view);
  if (notFollowed.length > 0) sections.push(folded(`Not followed: ${notFollowed.length}`, textList(notFollowed)));
  const { lines, leftOut } = blocksThatFit(sections, MAX_COMMENT_BYTES - bytesOf(head));
  const footer = leftOut > 0 ? [`No room is left for ${counted(leftOut, 'more section')}. \`-o json\` has all.`] : [];
  return [...head, ...lines, ...footer];
}
