// Reads the URLs that a checkout names, and refuses those that are not safe to give to git.
import { posix } from 'node:path';
import { InputError } from '../../errors.ts';
import type { SourceLocation } from '../../flux/chart-address.ts';
import { withoutCredentials } from '../../urls.ts';
import type { GitRef } from './git-refs.ts';

/** Something to fetch: a commit, the artifact of an OCIRepository, or one file. */
export type Remote =
  | {
      readonly kind: 'git';
      readonly url: string;
      readonly ref: GitRef;
      readonly hasSubmodules: boolean;
      readonly isRemoteBase?: true;
    }
  | ({ readonly kind: 'oci' } & SourceLocation)
  | { readonly kind: 'file'; readonly url: string };

const MAX_URL_LENGTH = 2048;
const HOST = String.raw`(\w[\w.-]*|\[[\da-f:.]+\])`;
/** No user, host or path can begin with a dash, which ssh or git-upload-pack would take for an option. */
const GIT_URLS = [
  String.raw`https?://([^/@]*@)?${HOST}(:\d+)?(/.*)?`,
  String.raw`ssh://(\w[\w.@-]*@)?${HOST}(:\d+)?/.*`,
  String.raw`\w[\w.-]*@${HOST}:[\w/~].*`,
].map((pattern) => new RegExp(`^${pattern}$`, 'i'));

const isPrintable = (url: string): boolean => url.length <= MAX_URL_LENGTH && !/[\s\p{Cc}]/u.test(url);

/** Returns a URL as a message may show it. In a URL with a space, nothing tells where the password ends. */
export const shownUrl = (url: string): string => (isPrintable(url) ? withoutCredentials(url) : 'a malformed URL');

export function checkGitUrl(url: string): void {
  if (!isPrintable(url) || !GIT_URLS.some((pattern) => pattern.test(url)))
    throw new InputError('it is not an HTTP, HTTPS or SSH address');
}

/** A folder of a Git repository, which a kustomization.yaml names by a URL. */
export interface RemoteBase {
  readonly url: string;
  /** A branch, a tag, a commit or the full name of a ref. */
  readonly ref: string;
  readonly folder: string;
  readonly hasSubmodules: boolean;
  /** The URL marks where the repository's name ends, as no URL of a plain file does. */
  readonly isExplicit: boolean;
}

const WITH_SCHEME = /^(?<scheme>(?:https?|ssh):\/\/)(?<host>[^/]+\/)(?<path>.*)$/is;
const SCP_STYLE = /^(?<host>(?:[a-z][a-z\d-]*@[^/:]+|github\.com)[/:])(?<path>.*)$/is;
/** The first of these that matches splits a URL's path into the repository and the folder. */
const EXPLICIT_SPLITS = [/^(.*?_git\/[^/]*)(.*)$/s, /^(.*?)\/\/(.*)$/s, /^(.*?\.git)(.*)$/s];
const OWNER_AND_NAME = /^([^/]*\/[^/]*)(.*)$/s;

/** Returns undefined if kustomize takes the entry for no repository (kustomize: api/internal/git/repospec.go). */
export function parseRemoteBase(entry: string): RemoteBase | undefined {
  const [address = '', ...query] = entry.replace(/^git::/i, '').split('?');
  const { scheme = '', host = '', path = '' } = (WITH_SCHEME.exec(address) ?? SCP_STYLE.exec(address))?.groups ?? {};
  const explicitSplit = EXPLICIT_SPLITS.find((split) => split.test(path));
  const [, repository, rest = ''] = (explicitSplit ?? OWNER_AND_NAME).exec(path) ?? [];
  const folder = posix.join('.', rest).replace(/^\.\/?$|\/$/, '');
  if (!repository || /^\.\.(\/|$)/.test(folder)) return undefined;

  const [isGitHub, user] = /^([^@]*@)?github\.com[/:]$/i.exec(host) ?? [];
  const gitHub = user ? `${user}github.com:` : 'https://github.com/';
  const parameters = new URLSearchParams(query.join('?'));
  return {
    url: (isGitHub && !user?.includes(':') ? gitHub : scheme.toLowerCase() + host) + repository,
    ref: parameters.get('ref') || parameters.get('version') || 'HEAD',
    folder,
    hasSubmodules: !/^(0|f|false)$/i.test(parameters.get('submodules') ?? ''),
    isExplicit: explicitSplit !== undefined,
  };
}
