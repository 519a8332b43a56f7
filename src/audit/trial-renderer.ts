// Renders a release's chart with other values or other APIs than Helm had, to see what difference that makes.
import { ManifestReader } from '../chart/manifests.ts';
import { Renderer, type Programs, type RenderedChart } from '../chart/render/render.ts';
import { helmNamesOf } from '../flux/release.ts';
import type { HelmRelease } from '../flux/types.ts';
import type { JsonObject } from '../json.ts';
import type { KubeClient } from '../kube/client.ts';
import { apiVersionsOf, type LoadedChart } from '../observe/collector.ts';
import type { ApiKind } from './deployed-objects.ts';

/** Renders one release's chart with these values, in a cluster that serves these APIs. */
export type TrialRender = (values: JsonObject, apis: readonly ApiKind[]) => Promise<RenderedChart>;

export class TrialRenderer {
  readonly #renderer: Renderer;

  constructor(programs: Programs) {
    this.#renderer = new Renderer(programs, new ManifestReader());
  }

  for(release: HelmRelease, { chart, origin }: LoadedChart, client: KubeClient): TrialRender {
    const { helmName: releaseName, helmNamespace: namespace } = helmNamesOf(release);
    return async (values, apis) => {
      const { gitVersion: kubeVersion } = await client.request<{ gitVersion: string }>('/version');
      const capabilities = { kubeVersion, apiVersions: apiVersionsOf(apis) };
      return this.#renderer.render(chart, { origin, releaseName, namespace, values, isUpgrade: true, capabilities });
    };
  }
}
