"""A drawing of a gold dependency tree above its words, and the predicted tree below them."""

from collections.abc import Sequence
from itertools import accumulate
from xml.etree import ElementTree

from lugha.reporting.figures import SvgFigure
from lugha_core.tasks.parsing.annotations import WordAnnotation, strip_subtype

_PREFERRED_WORD_COUNT = 9
_CHARACTER_WIDTH, _MIN_WORD_WIDTH, _LEVEL_HEIGHT, _TEXT_MARGIN = 9, 70, 24, 14
_CORRECT_COLOR, _GOLD_COLOR, _PREDICTED_COLOR = "#8a97a5", "#0072b2", "#d55e00"

type Tree = Sequence[WordAnnotation]
type Arc = tuple[int, int, str]


def list_arcs(tree: Tree) -> list[Arc]:
    """Each word's ID, its head's ID, and its relation without the subtype."""
    return [(word_id, word.head, strip_subtype(word.deprel)) for word_id, word in enumerate(tree, 1)]


def plot_tree_error(pairs: Sequence[tuple[Tree, Tree]]) -> SvgFigure | None:
    """Draw a short sentence among the gold and predicted `pairs` whose arcs differ."""
    if not (errors := [pair for pair in pairs if list_arcs(pair[0]) != list_arcs(pair[1])]):
        return None
    gold, predicted = min(errors, key=lambda pair: abs(len(pair[0]) - _PREFERRED_WORD_COUNT))
    widths = [max(_MIN_WORD_WIDTH, _CHARACTER_WIDTH * (len(word.form) + 2)) for word in gold]
    centers = [end - width // 2 for end, width in zip(accumulate(widths), widths, strict=True)]
    style = {"font-family": "sans-serif", "font-size": "11", "text-anchor": "middle", "dominant-baseline": "central"}
    svg = ElementTree.Element("svg", style, xmlns="http://www.w3.org/2000/svg")
    for word, center in zip(gold, centers, strict=True):
        ElementTree.SubElement(svg, "text", {"font-size": "15"}, x=str(center)).text = word.form
    top = _draw_arcs(svg, list_arcs(gold), list_arcs(predicted), centers, -1, _GOLD_COLOR)
    bottom = _draw_arcs(svg, list_arcs(predicted), list_arcs(gold), centers, 1, _PREDICTED_COLOR)
    svg.set("viewBox", f"0 {-top} {max(sum(widths), _PREFERRED_WORD_COUNT * _MIN_WORD_WIDTH)} {top + bottom}")
    description = "The gold tree (above) and the predicted tree (below); arcs that differ are colored"
    return SvgFigure("tree", description, ElementTree.tostring(svg, "unicode"))


def _draw_arcs(
    svg: ElementTree.Element, arcs: list[Arc], other_arcs: list[Arc], centers: list[int], direction: int, color: str
) -> int:
    """`direction` is -1 above the words and 1 below them. Returns the height."""
    levels, base = [0] * len(centers), direction * _TEXT_MARGIN
    for arc in sorted(arcs, key=lambda arc: abs(arc[0] - arc[1]) if arc[1] else len(arcs)):
        word_id, head, relation = arc
        span = slice(min(word_id, head) - 1, max(word_id, head) - 1) if head else slice(0, len(levels))
        level = max(levels[span]) + 1
        levels[span] = [level] * len(levels[span])
        end, y = centers[word_id - 1], base + direction * level * _LEVEL_HEIGHT
        start = centers[head - 1] + (8 if head < word_id else -8) if head else end
        stroke = _CORRECT_COLOR if arc in other_arcs else color
        line = f"M{start},{base} V{y} H{end} V{base} m-3,{6 * direction} L{end},{base} l3,{6 * direction}"
        ElementTree.SubElement(svg, "path", d=line, fill="none", stroke=stroke)
        position = {"x": str((start + end) // 2), "y": str(y + 8 * direction)}
        ElementTree.SubElement(svg, "text", position, fill=stroke).text = relation
    return _TEXT_MARGIN + (max(levels) + 1) * _LEVEL_HEIGHT
