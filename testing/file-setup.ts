// vitest runs this before each e2e test file.
import { afterAll } from 'vitest';
import { stopSpareSidecars } from './fixture.ts';

afterAll(stopSpareSidecars);
