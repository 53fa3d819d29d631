"""Write a made-up log of a robot arm, for arm.qnet: python examples/arm_data.py arm.csv [ROWS]

A controller moves one joint to a new goal every few seconds. The torque sensor is noisy, and drops 1 reading in 200.
"""

import math
import random
import sys

TICK = 0.05

path, rows = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 50_000
draw = random.Random(0)
angle = speed = goal = 0.0
with open(path, "x", encoding="utf-8") as log:
    log.write("Time,Goal,Angle,Torque\n")
    for row in range(rows):
        if draw.random() < 1 / 80:
            goal = draw.uniform(-1.3, 1.3)
        torque = 6 * (goal - angle) - 1.2 * speed + 9 * math.sin(angle)
        reading = "" if draw.random() < 1 / 200 else f"{torque + draw.gauss(0, 0.1):.3f}"
        log.write(f"{row * TICK:.2f},{goal:.3f},{angle:.4f},{reading}\n")
        speed += TICK * (torque - 9 * math.sin(angle))
        angle += TICK * speed
