export const EXIT = { unchanged: 0, changes: 1, error: 2, refused: 3 } as const;
