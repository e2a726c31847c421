"""What some tasks depend on, to tell a fault that matters to them from one that does not."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from flake_orch.model import Name, Project, Statement, Task
from flake_orch.sql.references import Resolver
from flake_orch.sql.syntax.header import namespace


@lru_cache(maxsize=4096)
def words(text: str) -> frozenset[str]:
    """In upper case. They err towards too much, and also see into JavaScript and computed SQL."""
    upper = text.upper()
    return frozenset((*re.findall(r"[\w$]+", upper), *re.findall(r'"([^"\n]+)"', upper)))


class Needed(NamedTuple):
    relations: set[Name]  # the tables, views and streams that they are seen to use, at any remove
    words: set[str]  # of the tasks, and of the definitions that those words name
    unseen: bool  # they may use other relations too

    def includes(self, kind: str, name: Name) -> bool:
        if namespace(kind) != "RELATION":
            return name.name.upper() in self.words
        if name in self.relations:
            return True
        other = any(each.name == name.name for each in self.relations)
        return self.unseen and not other and name.name.upper() in self.words


class Needs:
    def __init__(self, project: Project, resolver: Resolver | None = None) -> None:
        self.resolver = resolver or Resolver(project)
        self._sources = {stream.name: stream.source for stream in project.streams}
        self._creates: dict[str, list[Statement]] = defaultdict(list)
        for statement in project.script:
            if statement.name and statement.verb == "CREATE" and statement.kind != "TASK":
                self._creates[statement.name.name.upper()].append(statement)

    def of(self, tasks: Iterable[Task], streams: Iterable[Name] = ()) -> Needed:
        queue, unseen = list(streams), False
        texts = list(map(str, queue))
        for task in tasks:
            found = self.resolver.task(task)
            texts += [task.body, *map(str, task.when_streams)]
            queue += [*task.when_streams, *found.reads, *found.writes]
            unseen = unseen or bool(found.unseen)
        named: set[str] = set()
        for text in texts:
            for word in words(text) - named:
                named.add(word)
                creates = self._creates.get(word, ())
                texts += [each.text for each in creates]
                unseen = unseen or any(each.kind == "FUNCTION" for each in creates)
        relations: set[Name] = set()
        for name in queue:
            if name not in relations:
                relations.add(name)
                queue += filter(None, [self._sources.get(name)])
                for each in self._creates.get(name.name.upper(), ()):
                    if each.name == name and each.kind.endswith(("TABLE", "VIEW")):
                        context = each.context if each.kind == "TABLE" else name.context
                        found = self.resolver.sql(each.text, context)
                        queue += found.reads
                        unseen = unseen or bool(found.unseen)
        return Needed(relations, named, unseen)
