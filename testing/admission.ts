import { pathOf } from './kube.ts';
import { until } from './process.ts';

const ADMISSION = 'admissionregistration.k8s.io/v1';

/**
 * Has an admission policy deny what `expression` is true of, among the world's HelmReleases or CRDs. It returns once
 * `probe`, a dry run that the policy denies, shows it in force, with a function that lifts it.
 */
export async function deny(world, resource, expression, probe, reason = 'Forbidden') {
  const { kube, namespace, group } = world;
  const metadata = { name: `${namespace}-${resource}` };
  const ours =
    {
      helmreleases: `object.metadata.namespace == '${namespace}'`,
      events: `object.metadata.namespace == '${namespace}'`,
    }[resource] ?? `object.spec.group == '${group}'`;
  const rule = { apiGroups: ['*'], apiVersions: ['*'], operations: ['CREATE', 'UPDATE'], resources: [resource] };
  await kube.call('POST', `/apis/${ADMISSION}/validatingadmissionpolicies`, {
    metadata,
    spec: {
      matchConstraints: { resourceRules: [rule] },
      matchConditions: [{ name: 'ours', expression: ours }],
      validations: [{ expression: `!(${expression})`, message: 'the policy forbids this', reason }],
    },
  });
  const binding = await kube.create({
    apiVersion: ADMISSION,
    kind: 'ValidatingAdmissionPolicyBinding',
    metadata,
    spec: { policyName: metadata.name, validationActions: ['Deny'] },
  });
  await until('the policy', async () => {
    const path = `${pathOf(probe)}?dryRun=All&force=true&fieldManager=probe`;
    return (await kube.raw('PATCH', path, probe, 'application/apply-patch+yaml')).text.includes('the policy forbids');
  });
  return () => kube.delete(pathOf(binding));
}

export const hasAnnotation = (key) => `has(object.metadata.annotations) && '${key}' in object.metadata.annotations`;
