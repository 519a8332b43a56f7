import { expect, test } from 'vitest';
import { ApiError, TransientError } from '../errors.ts';
import { describeFailure, obstacleIn } from './obstacle.ts';

const RULES = [{ rule: 'self.spec.size > 0', message: 'too small' }, { rule: 'has(self.spec)' }];
const SPEC = {
  versions: [
    { name: 'v1', schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-validations': RULES } } },
    { name: 'v2', schema: { openAPIV3Schema: { type: 'object' } } },
  ],
};

test.for([
  [404, 'namespaces "secret" not found', 'v1', 'namespace', /no longer exists/],
  [500, 'conversion webhook for example.com/v1 failed: secret', 'v1', 'conversion', /webhook fails/],
  [400, 'admission webhook "a.example.com" denied the request: secret', 'v1', 'admission', /webhook a.example.com/],
  [500, 'failed calling webhook "a.example.com": secret', 'v1', 'admission', /webhook a.example.com/],
  [422, "ValidatingAdmissionPolicy 'strict' denied request: secret", 'v1', 'admission', /Policy strict/],
  [422, 'Invalid value: "secret": too small', 'v1', 'schema', /"self.spec.size > 0" of v1/],
  [422, 'Invalid value: "secret": failed rule: has(self.spec)', 'v1', 'schema', /"has\(self.spec\)" of v1/],
  [422, 'Invalid value: "secret"', 'v2', 'schema', /the schema of v2/],
  [413, 'secret is too large', 'v1', 'admission', /with 413/],
])('%s %s is an obstacle that quotes no value', ([status, message, version, kind, cause]) => {
  const obstacle = obstacleIn(new ApiError(status, message), SPEC, version);
  expect(obstacle).toEqual({ kind, cause: expect.stringMatching(cause) });
  expect(obstacle.cause).not.toContain('secret');
});

test.for([
  new ApiError(403, 'User "tenant" cannot patch resource "widgets"'),
  new ApiError(404, 'the server could not find the requested resource'),
  new ApiError(500, 'etcdserver: request timed out'),
  new ApiError(429, 'too many requests'),
  new TransientError('the connection was reset'),
])('%s is not the fault of one object', (error) => expect(obstacleIn(error, SPEC, 'v1')).toBeUndefined());

test.for([
  [new ApiError(403, 'User "tenant" cannot list resource "widgets"'), /^User "tenant" cannot list/],
  [new ApiError(422, 'CustomResourceDefinition "widgets" is invalid'), /^CustomResourceDefinition/],
  [new ApiError(500, 'conversion webhook failed: secret'), /objects: the conversion webhook fails$/],
  [new ApiError(500, 'cannot decode secret'), /objects: it answers 500$/],
  [new TransientError('the connection was reset'), /^the connection was reset$/],
])('the description of %s', ([error, expected]) => expect(describeFailure(error)).toMatch(expected));
