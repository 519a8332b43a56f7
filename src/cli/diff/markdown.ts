import { HELM_PROTECTION } from '../../diff/deletions.ts';
import type { DiffView, ObjectView } from '../../diff/types.ts';
import { pruneProtectionOf } from '../../flux/apply-settings.ts';
import { applierKindOf } from '../../repo/objects.ts';
import { counted, listOf } from '../../report/wording.ts';
import { capped } from '../terminal.ts';
import { crdReports, type CrdReport } from './changes.ts';
import { tallyLines, unknownLines, verdictOf } from './verdict.ts';
import {
  detailOf,
  notableCrds,
  notFollowedLines,
  notRenderedLines,
  objectLine,
  placeOf,
  sectionsOf,
  unexplainedHold,
  type Section,
} from './view.ts';

// Writes a diff as a pull-request comment. Text from a chart or a checkout appears only inside code, where it cannot
// format anything, add a link or mention anyone.

/** GitHub allows a comment 65,536 characters. This limit is in bytes, and leaves room for a marker or a footer. */
const MAX_COMMENT_BYTES = 60_000;
/** The CRDs of one release may take half of the comment, so that even a very large release has a section. */
const MAX_CRD_BYTES_PER_RELEASE = MAX_COMMENT_BYTES / 2;
const MAX_LINE_LENGTH = 400;
/** The headline names this many causes of each sort, so that many objects cannot hide a part that was not compared. */
const MAX_HEADLINE_CAUSES = 5;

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

const textList = (lines: readonly string[]): string[] => fence('text', capped(lines));

function crdBlock({ name, action, counts, reason, lines }: CrdReport): string[] {
  const summary = [`${code(name)}: **${action}**`, counts && `(${counts})`, reason && code(reason)];
  return [summary.filter(Boolean).join(' '), '', ...fence('diff', lines)];
}

/** Says what a folded section holds, as in `1 refused, 3 upgrade, 2 notes`. */
function summaryOf({ shipper, objects }: Section): string {
  const byAction = Map.groupBy(notableCrds(shipper), ({ action }) => action);
  const counts = [...byAction].map(([action, crds]) => `${crds.length} ${action}`).sort();
  if (objects.length > 0) counts.push(counted(objects.length, 'affected object'));
  if (shipper.notes.length > 0) counts.push(counted(shipper.notes.length, 'note'));
  return counts.join(', ');
}

function foldedSection(section: Section, view: DiffView): string[] {
  const { title, shipper, objects } = section;
  const refusedFirst = crdReports(notableCrds(shipper), detailOf(view)).sort(
    (a, b) => Number(b.action === 'refused') - Number(a.action === 'refused'),
  );
  const crds = blocksThatFit(refusedFirst.map(crdBlock), MAX_CRD_BYTES_PER_RELEASE);
  const lines = [
    ...textList(objects.map(objectLine)),
    ...crds.lines,
    ...(crds.leftOut > 0 ? [`And ${counted(crds.leftOut, 'more CRD')}. \`-o json\` has all.`, ''] : []),
    ...textList(shipper.notes),
  ];
  return lines.length > 0 ? folded(`${htmlCode(title)}: ${summaryOf(section)}`, lines) : [];
}

function deletionCauses({ title, shipper }: Section): string[] {
  if (shipper.deleted.length === 0) return [];
  const protection = 'release' in shipper ? HELM_PROTECTION : pruneProtectionOf(applierKindOf(shipper.kustomization));
  const crds = code(listOf(shipper.deleted, 3));
  return [
    `${code(title)} deletes ${crds}, with every object. To prevent that, deploy ${code(protection)} on each CRD first.`,
  ];
}

const objectCause = (view: ObjectView): string =>
  `${code(`${view.kind} ${view.object}`)} in ${code(placeOf(view))}: ${code(view.message)}`;

/** A refusal needs no line of its own where objects show its cause. */
function refusalCauses({ shipper }: Section): string[] {
  if (shipper.objects.some(({ deleted }) => deleted)) return [];
  const refused = shipper.crds.filter(({ action }) => action === 'refused' && shipper.objects.length === 0);
  return [
    ...refused.map(({ name, reason }) => `${code(name)}: ${code(reason)}`),
    ...unexplainedHold(shipper).map(code),
  ];
}

function bullets(causes: readonly string[]): string[] {
  const more = causes.length > MAX_HEADLINE_CAUSES ? [`And ${causes.length - MAX_HEADLINE_CAUSES} more.`] : [];
  return [...causes.slice(0, MAX_HEADLINE_CAUSES), ...more].map((cause) => `- ${cause}`);
}

/** The verdict and its first causes, which a reviewer must see without unfolding anything. */
function headline(view: DiffView, sections: readonly Section[]): string[] {
  const notCompared = [
    ...view.notFollowed.flatMap(({ error, subject, message }) => (error ? [`${code(subject)}: ${code(message)}`] : [])),
    ...sections.flatMap(({ title, shipper }) =>
      shipper.compared ? [] : [`${code(title)}: ${code(shipper.notes[0] ?? '')}`],
    ),
    ...notRenderedLines(view).map((line) => `Not rendered: ${code(line)}`),
    ...view.notRead.map((label) => `Not read, so its objects were not checked: ${code(label)}`),
  ];
  const causes = [
    sections.flatMap(deletionCauses),
    sections.flatMap(({ objects }) => objects.map(objectCause)),
    sections.flatMap(refusalCauses),
    notCompared,
  ];
  const paragraphs = [[`### ${verdictOf(view)}`], tallyLines(view), causes.flatMap(bullets), unknownLines(view)];
  return paragraphs.flatMap((lines) => (lines.length > 0 ? [...lines, ''] : []));
}

export function diffMarkdown(view: DiffView): string[] {
  const sections = sectionsOf(view);
  const head = headline(view, sections);
  const foldedList = (title: string, lines: readonly string[]): string[][] =>
    lines.length > 0 ? [folded(`${title}: ${lines.length}`, textList(lines))] : [];
  const blocks = [
    ...sections.map((section) => foldedSection(section, view)),
    ...foldedList('Not rendered', notRenderedLines(view)),
    ...foldedList('Not followed', notFollowedLines(view)),
  ];
  const { lines, leftOut } = blocksThatFit(blocks, MAX_COMMENT_BYTES - bytesOf(head));
  const footer = leftOut > 0 ? [`No room is left for ${counted(leftOut, 'more section')}. \`-o json\` has all.`] : [];
  return [...head, ...lines, ...footer];
}
