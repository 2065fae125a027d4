"""Reading the HTML that convlab draws, and a graph with names that try to break out of it."""

from html.parser import HTMLParser

import convlab as cl

HOSTILE = ["<img src=x onerror=window.hacked=1>", 'a"];b[', "\\N\\G &lt; é\x01\n</svg><script>'"]


def hostile_graph():
    b = cl.Builder(weights="integers")
    y = b.space_to_batch(b.input((1, 6, 1), name=HOSTILE[0]), 2, [(2, 2)], name=HOSTILE[1])
    return b.build(b.bias_add(b.batch_to_space(b.conv(y), 2, name=HOSTILE[2]), name="<b>y"))


class Element:
    def __init__(self, tag, attrs):
        self.tag, self.attrs, self.text = tag, dict(attrs), ""
        self.classes = set((self.attrs.get("class") or "").split())


class Page(HTMLParser):
    """All elements of some HTML, each with the text inside it."""

    def __init__(self, html):
        super().__init__()
        self.elements, self._open = [], [Element("", ())]
        self.feed(html)

    @property
    def text(self):
        return self._open[0].text

    def handle_starttag(self, tag, attrs):
        self.elements.append(Element(tag, attrs))
        if tag not in ("input", "meta", "wbr"):
            self._open.append(self.elements[-1])

    def handle_endtag(self, tag):
        assert self._open.pop().tag == tag

    def handle_data(self, data):
        for element in self._open:
            element.text += data

    def having(self, *classes):
        return [element for element in self.elements if element.classes >= set(classes)]

    def nodes(self, *classes):
        return [
            e.attrs["data-node"] for e in self.having("node", *classes) if "data-node" in e.attrs
        ]

    def is_inert(self):
        scripted = any(name.startswith("on") for e in self.elements for name in e.attrs)
        return not scripted and not {"img", "script"} & {element.tag for element in self.elements}
