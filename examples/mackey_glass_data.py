"""Write the Mackey-Glass series, for mackey_glass.qnet: python examples/mackey_glass_data.py series.csv [ROWS]

dx/dt = 0.2 x(t − 17) / (1 + x(t − 17)¹⁰) − 0.1 x(t), by Euler steps of 0.1, with a row for each unit of time.
"""

import sys
from collections import deque

DELAY, SUBSTEPS = 17, 10

path, rows = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 100_000
x, past = 1.2, deque([1.2] * DELAY * SUBSTEPS)
with open(path, "x", encoding="utf-8") as log:
    log.write("x\n")
    for _ in range(rows):
        log.write(f"{x:.6f}\n")
        for _ in range(SUBSTEPS):
            past.append(x)
            delayed = past.popleft()
            x += (0.2 * delayed / (1 + delayed**10) - 0.1 * x) / SUBSTEPS
