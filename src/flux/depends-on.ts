import type { FluxApi } from './api.ts';
import { isReady } from './release.ts';
import type { HelmRelease } from './types.ts';

export function dependenciesOf({ metadata, spec }: HelmRelease): { key: string; readyExpr: string | undefined }[] {
  return (spec.dependsOn ?? []).map(({ name, namespace, readyExpr }) => ({
    key: `${namespace || metadata.namespace}/${name}`,
    readyExpr,
  }));
}

/** Returns the first dependency that helm-controller would wait for. With `additive`, a readyExpr adds to Ready. */
export async function blockingDependency(
  api: FluxApi,
  release: HelmRelease,
  additive: boolean,
): Promise<string | undefined> {
  for (const { key, readyExpr } of dependenciesOf(release)) {
    const dependency = await api.release(key);
    const mustBeReady = !readyExpr || additive;
    if (!dependency || (mustBeReady && !isReady(dependency))) return key;
    // Few clusters use CEL here, so only those pay for loading it.
    if (readyExpr && !(await import('./ready-expression.ts')).isReadyBy(readyExpr, release, dependency)) return key;
  }
  return undefined;
}
