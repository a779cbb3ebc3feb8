"""From text to statements. Tree-sitter is given an outline, in which one plain word stands for each command."""

import re
from bisect import bisect_right
from functools import cache
from typing import TYPE_CHECKING

from shardlens.training.shell import limits
from shardlens.training.shell.scanner import GAP, Scanner
from shardlens.training.shell.syntax import NAME, Assignment, Node, Parts, Quoted, Redirect, bare

if TYPE_CHECKING:
    import tree_sitter

DECLARING = ("export", "local", "declare", "typeset", "readonly")
_BLANK = r"(?:[ \t]+|\\\n)*(?:#[^\n]*)?"
_END = r"(?=[\s;&|()<>]|\Z)"
_KEYWORD = r"(?:if|then|elif|else|fi|while|until|do|done|for|select|case|esac|function|time|[{}!]|\[\[)" + _END
_REDIRECT = r"([0-9]*|\{\w+\})(<<<|<<-?|&>>?|>>|[<>]&|>\||<>|[<>](?!\())"
_FUNCTION = r"([\w.:-]+)[ \t]*\([ \t]*\)"
_STAND_IN = "c"
_CLOSERS = ("fi", "done", "esac", "}", ")")


def parse(text: str, name: str, place: str = "") -> Node:
    return _statements(Scanner(text, name, place, _statements), False)


@cache
def _grammar() -> "tree_sitter.Parser":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def _statements(scanner: Scanner, is_enclosed: bool) -> Node:
    outline = _Outline(scanner)
    outline.scan(is_enclosed)
    root = _grammar().parse(bytes(outline.text) + b"\n").root_node
    if root.has_error:
        while faulty := next((child for child in root.children if child.has_error), None):
            root = faulty
        raise outline.error(root)
    return outline.node(root, 0)


class _Outline:
    def __init__(self, scanner: Scanner) -> None:
        self.scanner, self.text = scanner, bytearray()
        self.starts: list[int] = []  # of each token in the outline
        self.origins: list[int] = []  # and in the script
        self.nodes: dict[int, Node] = {}  # by where their stand-ins start
        self.redirects: dict[int, list[Redirect]] = {}  # by where their blocks end
        self.negated: set[int] = set()
        self.documents: list[tuple[Redirect, str]] = []
        self.items: list[Node] = []  # the latest of each open `case`

    def emit(self, token: str, node: Node | None = None) -> None:
        self.starts.append(len(self.text))
        self.origins.append(self.scanner.at)
        if node:
            self.nodes[len(self.text)] = node
            if len(self.nodes) > limits.MAX_COMMANDS:
                raise limits.too_much(node.place, f"there are more than {limits.MAX_COMMANDS:,} commands")
        self.text += token.encode() + b" "
        if token in _CLOSERS:
            redirects = self.redirects[len(self.text) - 1] = []
            while self._redirect(redirects):
                pass
            if self.scanner.sees(_KEYWORD):
                self.text += b"; "

    def scan(self, is_enclosed: bool) -> None:
        scanner, level, start = self.scanner, 0, self.scanner.at
        while True:
            scanner.take(_BLANK)
            place = scanner.place()
            if scanner.at == len(scanner.text) or (is_enclosed and not level and scanner.sees(r"\)")):
                return scanner.close(")" if is_enclosed else "", start)
            if scanner.take("\n"):
                self.emit("\n")
                self._read_documents()
            elif self.items and (joint := scanner.take(";;&|;;|;&")):
                self.items.pop().joint = joint
                self.emit(";;")
                self._patterns()
            elif (expression := scanner.expression()) is not None:
                self._command(Node("((", place, [expression]))
            elif scanner.sees(";;"):
                raise scanner.error("`;;` stands outside a `case`")
            elif operator := scanner.take(r"&&|\|\||\|&?|&(?!>)|[;()]"):
                level += (operator == "(") - (operator == ")")
                self.emit(operator)
            elif keyword := scanner.take(_KEYWORD):
                self._keyword(keyword, place)
            elif header := scanner.sees(_FUNCTION):
                scanner.at = header.end()
                self.emit(f"{_STAND_IN} ()", Node("function_definition", place, [(header[1],)]))
            else:
                self._command(Node("command", place, is_spelled=bool(scanner.name)))

    def _command(self, node: Node) -> None:
        scanner, assigns = self.scanner, True
        self.emit(_STAND_IN, node)
        while True:
            if self._redirect(node.redirects):
                continue
            if node.kind != "command" or not (word := (assigns and scanner.assignment()) or scanner.word()):
                break
            node.words.append(word)
            assigns = assigns and (isinstance(word[0], Assignment) or bare(node.words[0]) in DECLARING)
        if scanner.sees(r"\(") or not (node.words or node.redirects):
            raise scanner.error("a bracket or a sign is out of place")

    def _redirect(self, redirects: list[Redirect]) -> bool:
        scanner = self.scanner
        scanner.take(_BLANK)
        if not (found := scanner.sees(_REDIRECT)):
            return False
        scanner.at = found.end()
        scanner.take(_BLANK)
        start = scanner.at
        redirects.append(Redirect(found[1], found[2], scanner.word()))
        if not redirects[-1].target:
            raise scanner.error(f"no file name follows `{found[2]}`")
        if found[2] in ("<<", "<<-"):
            self.documents.append((redirects[-1], scanner.text[start : scanner.at]))
        return True

    def _read_documents(self) -> None:
        scanner = self.scanner
        for redirect, spelling in self.documents:
            delimiter, lines = re.sub(r"""['"\\]""", "", spelling), []
            while line := scanner.take(r"[^\n]*\n?"):
                line = line.lstrip("\t") if redirect.operator == "<<-" else line
                if line.removesuffix("\n") == delimiter:
                    break
                lines.append(line)
            text = "".join(lines)
            redirect.target = (Quoted(scanner.within(text).parts("", True) if delimiter == spelling else (text,)),)
        self.documents.clear()

    def _keyword(self, keyword: str, place: str) -> None:
        scanner = self.scanner
        if keyword not in _CLOSERS:
            scanner.take(_BLANK)
        if keyword == "!":
            self.negated ^= {len(self.text)}
        elif keyword == "time":
            scanner.take("-p" + _END)
        elif keyword == "[[":
            self._command(Node("[[", place, self._test()))
        elif keyword == "function":
            self.emit(f"{_STAND_IN} ()", Node("function_definition", place, [(scanner.take(r"[^\s(){]+"),)]))
            scanner.take(r"[ \t]*\([ \t]*\)")
        elif keyword in ("for", "select"):
            self.emit(f"for {_STAND_IN} in {_STAND_IN} ;", self._loop_header(keyword, place))
            scanner.take(r"[ \t]*;?" + GAP)
        elif keyword == "case":
            self.emit(f"case {_STAND_IN} in", Node("case_statement", place, [scanner.word()]))
            if not scanner.take(GAP + "in" + _END):
                raise scanner.error("`case` lacks its `in`")
            self._patterns()
        else:
            if keyword == "esac" and self.items:
                self.items.pop()
                self.emit(";;")
            self.emit(keyword)

    def _loop_header(self, keyword: str, place: str) -> Node:
        scanner = self.scanner
        if (expression := scanner.expression()) is not None:
            clauses: list[Parts] = [()]
            for part in expression:
                first, *others = part.split(";") if isinstance(part, str) else [part]
                clauses[-1:] = [(*clauses[-1], first), *((other,) for other in others)]
            if len(clauses) != 3:
                raise scanner.error("`for ((` needs three expressions")
            return Node("for ((", place, clauses)
        words: list[Parts] = [(scanner.take(NAME),)]
        if not scanner.take(GAP + "in" + _END):
            words.append(scanner.within('"$@"').word())
        else:
            while scanner.take(_BLANK) and (word := scanner.word()):
                words.append(word)
        return Node("for_statement" if keyword == "for" else keyword, place, words)

    def _patterns(self) -> None:
        scanner = self.scanner
        scanner.take(GAP)
        if scanner.take("esac" + _END):
            return self.emit("esac")
        node = Node("case_item", scanner.place())
        scanner.take(r"\(")
        while not node.words or scanner.take(r"\|"):
            scanner.take(_BLANK)
            node.words.append(scanner.word())
            scanner.take(_BLANK)
        scanner.close(")", scanner.at)
        self.items.append(node)
        return self.emit(f"{_STAND_IN})", node)

    def _test(self) -> list[Parts]:
        scanner, start = self.scanner, self.scanner.at
        words: list[Parts] = []
        while not scanner.take(GAP + r"\]\]" + _END):
            scanner.take(GAP)
            if words and bare(words[-1]) == "=~":
                word = scanner.parts(" \t\n)", pair="()")
            else:
                word = (operator,) if (operator := scanner.take(r"&&|\|\||[()<>]")) else scanner.word()
            if not word:
                raise scanner.error("a closing ]] is missing", start)
            words.append(word)
        return words

    def error(self, found: "tree_sitter.Node") -> Exception:
        origin = self.origins[max(bisect_right(self.starts, found.start_byte) - 1, 0)]
        return self.scanner.error("a block is not closed, or a keyword or a sign is out of place", origin)

    def node(self, found: "tree_sitter.Node", depth: int) -> Node:
        if depth > limits.MAX_DEPTH:
            raise limits.too_deep(self.scanner.place(self.origins[bisect_right(self.starts, found.start_byte) - 1]))
        if found.type == "list":  # leans to the left, as deep as it is long
            links = []
            while found.type == "list":
                links.append(self.node(found.children[-1], depth + 1))
                links[-1].joint, found = found.children[1].type, found.children[0]
            return Node("list", children=[self.node(found, depth + 1), *reversed(links)])
        is_negated = found.type != "program" and found.start_byte in self.negated
        if is_negated:
            self.negated.remove(found.start_byte)
        node = Node(found.type)
        if found.type in ("command", "function_definition", "for_statement", "case_statement", "case_item"):
            if found.start_byte not in self.nodes or (found.type == "command" and found.child_count > 1):
                raise self.error(found)
            node = self.nodes[found.start_byte]
        if found.type != "command":
            self._fill(node, found, depth)
        if found.children and found.children[-1].type in (*_CLOSERS, "do_group") and found.type != "do_group":
            node.redirects = self.redirects.get(found.end_byte, [])
        return Node("negated", children=[node]) if is_negated else node

    def _fill(self, node: Node, found: "tree_sitter.Node", depth: int) -> None:
        for child in found.children:
            if child.type == "&":
                node.children[-1] = Node("background", children=[node.children[-1]])
            elif child.type == "until":
                node.kind = "until"
            elif child.type == "then":  # the first child is the condition
                node.children = [Node("program", children=node.children)]
            elif child.is_named and child.type not in ("word", "variable_name", "extglob_pattern"):
                node.children.append(self.node(child, depth + 1))
