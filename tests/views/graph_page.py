"""A graph in a browser, as a user meets it. Its nodes are drawn on a canvas, so Cytoscape is asked where they are."""

from tests.browser import until


class GraphOnPage:
    def __init__(self, notebook, cell):
        self.page = notebook.page
        self.root = notebook.cell(cell).locator(".fnb-view")
        self.canvas = self.root.locator(".custom-widget")
        self.panel = self.root.locator(".fnb-side")
        self.chart = self.root.locator("[data-slot=chart]")
        self.notice = self.root.locator("[data-slot=notice]")

    def ask(self, expression, argument=None):
        """Evaluate JavaScript in which `cy` is the graph and `node(key)` one of its nodes."""
        script = f"""(el, argument) => {{
            const cy = el._cyreg?.cy, node = (key) => cy.nodes().filter((n) => n.data("key") === key);
            return cy && el.parentElement.dataset.theme ? {expression} : null;
        }}"""
        return self.canvas.evaluate(script, argument)

    def states(self):
        pairs = self.ask("cy.nodes('[?state]').map((n) => [n.data('key'), n.data('state')])")
        return dict(pairs or ())

    def wait_for(self, **states):
        until(lambda: states.items() <= self.states().items(), states)
        return self

    def wait_for_nodes(self, count):
        until(lambda: len(self.states()) == count, f"{count} nodes")
        return self

    def edges(self):
        return {
            tuple(pair) for pair in self.ask("cy.edges().map((e) => [e.source().data('key'), e.target().data('key')])")
        }

    def classes(self, key):
        return self.ask("node(argument).classes()", key)

    def viewport(self):
        return self.ask("[cy.zoom(), cy.pan().x, cy.pan().y]")

    def click(self, key):
        """Click near the top left of a node, which for an open group is its title."""
        self.canvas.scroll_into_view_if_needed()
        box = self.ask("node(argument).renderedBoundingBox({includeLabels: false, includeOverlays: false})", key)
        zoom = self.viewport()[0]
        self.canvas.click(position={"x": box["x1"] + 45 * zoom, "y": box["y1"] + 24 * zoom})

    def press(self, name):
        self.root.get_by_role("button", name=name, exact=True).click()

    def read(self, text):
        """Wait until the panel holds this text."""
        self.panel.get_by_text(text).first.wait_for()
