"""Lay out a task graph from left to right."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from flake_orch.model import Graph, Name, Task

ROW, GAP, LETTER = 44, 44, 7.4


class Box(NamedTuple):
    task: Task
    x: float
    y: float
    width: float
    started: bool


class Drawing(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    edges: list[tuple[Box, Box]]


def draw_graph(graph: Graph) -> Drawing:
    depths: dict[Name, int] = {}
    for task in graph.tasks:
        above = depths.values() if task.finalizes else (depths[parent] for parent in task.after)
        depths[task.name] = max(above, default=-1) + 1
    width = max(len(task.name.name) for task in graph.tasks) * LETTER + 24
    sizes, placed = Counter(depths.values()), Counter[int]()
    height, boxes = max(sizes.values()) * ROW, {}
    for task in graph.tasks:
        depth = depths[task.name]
        y = height / 2 + (placed[depth] - (sizes[depth] - 1) / 2) * ROW
        boxes[task.name] = Box(task, 1 + depth * (width + GAP), y, width, graph.started(task))
        placed[depth] += 1
    edges = [(boxes[parent], boxes[task.name]) for task in graph.tasks for parent in task.after]
    return Drawing(len(sizes) * (width + GAP) - GAP + 2, height, list(boxes.values()), edges)
