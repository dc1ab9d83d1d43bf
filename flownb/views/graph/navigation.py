"""Where the user is in a graph: what is folded, focused, searched for and selected, and the drawing that results."""

from typing import NamedTuple, Self

from flownb.model.errors import FlownbError
from flownb.views.graph.layout import Drawing, lay_out
from flownb.views.graph.scene import Direction, Outline, Scene, compose

MAX_WHOLE = 20_000


class Position(NamedTuple):
    """A navigator's state, for a page that keeps it in its address."""

    #: The groups that are not folded as they are at first.
    toggled: frozenset[str]
    focus: tuple[str, Direction] | None
    selected: str | None
    query: str
    #: The task that a picture too large to draw whole is cut around.
    around: str | None


class Navigator:
    """Its sets and lists are replaced and never changed in place, so that a shallow copy can move on its own."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.folded = outline.folded_at_first()
        self.focus: tuple[str, Direction] | None = None
        self.selected: str | None = None
        self.query = ""
        self.matches: list[str] = []
        #: The node that the viewport should go to, and how often it has been sent anywhere.
        self.interest: str | None = None
        self.moves = 0
        self._around: str | None = None
        self._is_whole = False
        self._drawn: tuple[Scene, Drawing] | None = None

    @classmethod
    def at(cls, outline: Outline, position: Position) -> Self:
        """Whatever the position names that the DAG does not have is left out."""
        navigator, (toggled, focus, selected, query, around) = cls(outline), position
        navigator.folded = navigator.folded ^ (toggled & outline.groups.keys())
        navigator.focus = focus if focus and focus[0] in outline.tasks else None
        navigator.selected = selected if selected in outline.tasks else None
        navigator.query, navigator.matches, navigator._around = query, navigator._find(query), around
        return navigator

    def position(self) -> Position:
        toggled = frozenset(self.folded ^ self.outline.folded_at_first())
        return Position(toggled, self.focus, self.selected, self.query, self._around)

    def drawn(self) -> tuple[Scene, Drawing]:
        """The same pair as last time, unless the picture has changed."""
        if self._drawn is None:
            scene = compose(self.outline, self.folded, self.focus, self._around, self._is_whole)
            self._drawn = scene, lay_out(scene)
        return self._drawn

    def follow(self, outline: Outline) -> None:
        """Keep as much of the user's place as an edited DAG still has."""
        if outline is self.outline:
            return
        chosen = self.outline.groups.keys() - self.folded if self.outline.folded_at_first() else set()
        self.folded = (self.folded & outline.groups.keys()) | (outline.folded_at_first() - chosen)
        self.outline, self._drawn = outline, None
        self.selected = self.selected if self.selected in outline.tasks else None
        self.focus = self.focus if self.focus and self.focus[0] in outline.tasks else None
        self.matches = self._find(self.query)

    def set_focus(self, focus: tuple[str, Direction] | None) -> None:
        if focus != self.focus:
            self.focus, self._around, self._drawn = focus, None, None
            if focus:
                self._uncover(focus[0])
            self._go_to(focus[0] if focus else self.selected)

    def show_whole(self) -> None:
        """Unfold everything and cut nothing, for a file: no page has to keep up with it."""
        size = max(len(self.outline.tasks), len(self.outline.edges))
        if size > MAX_WHOLE:
            raise FlownbError(f"One picture holds up to {MAX_WHOLE:,} tasks and edges each, and this has {size:,}.")
        self.folded, self._is_whole, self._drawn = set(), True, None

    def toggle(self, group: str) -> None:
        self.folded = self.folded ^ {group}
        self._around, self._drawn = self.outline.members[group][0], None
        self._go_to(group)

    def toggle_all(self) -> None:
        self.folded, self._drawn = set() if self.folded else set(self.outline.groups), None
        self._go_to(None)

    def select(self, task_id: str, is_in_sight: bool = False) -> None:
        self.selected = task_id
        self._uncover(task_id)
        if not is_in_sight or self._drawn is None:
            self._go_to(task_id)

    def _go_to(self, node: str | None) -> None:
        self.interest = node
        self.moves += 1

    def _uncover(self, task_id: str) -> None:
        """Bring a task into the picture with its neighbours, whatever hides it."""
        if self.focus and task_id not in self.outline.related(*self.focus):
            self.focus, self._drawn = None, None
        scene = self.drawn()[0]
        if task_id not in scene.items or task_id in scene.cut:
            self.folded = self.folded - set(self.outline.ancestors(self.outline.tasks[task_id]))
            self._around, self._drawn = task_id, None

    def search(self, query: str, step: bool) -> None:
        """Mark the tasks whose id or operator holds `query`, and select the best, or with `step` the next."""
        is_repeat = query.strip() == self.query
        self.query = query.strip()
        self.matches = self._find(self.query)
        self.select_next(self.matches if is_repeat and step else self.matches[:1])

    def select_next(self, task_ids: list[str]) -> None:
        here = task_ids.index(self.selected) if self.selected in task_ids else -1
        if task_ids:
            self.select(task_ids[(here + 1) % len(task_ids)])

    def classes(self) -> dict[str, str]:
        """Style classes by node."""
        shown_as = self.drawn()[0].shown_as
        marked = {shown_as[task]: "match" for task in self.matches if task in shown_as}
        return marked | ({shown_as[self.selected]: "selected"} if self.selected in shown_as else {})

    def _find(self, query: str) -> list[str]:
        wanted = query.casefold()
        tasks = self.outline.tasks.values() if wanted else ()
        found = [task for task in tasks if wanted in f"{task.id}\n{task.label}\n{task.detail}".casefold()]
        found.sort(key=lambda task: (wanted not in (task.id.casefold(), task.label.casefold()), wanted not in task.id))
        return [task.id for task in found]
