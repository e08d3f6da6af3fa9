"""Stan expressions from tokens, by precedence climbing."""

from standfast.errors import InputError
from standfast.model.syntax import (
    Call,
    Collection,
    Index,
    Literal,
    Member,
    Name,
    Node,
    Operation,
    Range,
)
from standfast.model.tokens import Token, scan

# From the loosest to the tightest, as in the Stan Reference Manual's table of operators.
_LEVELS = ("?", "||", "&&", "== !=", "< <= > >=", "+ -", "* / % .* ./", "\\ %/%", "", "^ .^")
_PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
_PREFIX = _LEVELS.index("")
_CLOSING = {"(": ")", "[": "]", "{": "}"}
# A bound stops before a comparison, because `>` closes it.
BOUND = _PRECEDENCE["+"]


class ExpressionParser:
    """A position in the tokens of a text."""

    def __init__(self, text: str) -> None:
        last = Token("end", "", len(text), len(text), text.count("\n") + 1)
        self.tokens = [*scan(text), last]
        self.position = 0

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    @property
    def end(self) -> int:
        """Where the last token that was taken ends."""
        return self.tokens[self.position - 1].end

    def error(self, wanted: str) -> InputError:
        token = self.peek()
        found = f'"{token.text}"' if token.text else "the end"
        return InputError(f"expected {wanted} but found {found} on line {token.line}")

    def take(self, kind: str | None = None) -> Token:
        token = self.peek()
        if token.kind == "end" or kind not in (None, token.kind):
            raise self.error(f"a {kind}" if kind else "more")
        self.position += 1
        return token

    def accept(self, text: str) -> bool:
        found = self.peek().text == text
        self.position += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.error(f'"{text}"')

    def expression(self, loosest: int = 0) -> Node:
        start = self.peek().start
        left: Node
        if self.peek().text in ("-", "+", "!"):
            operator, operand = self.take().text, self.expression(_PREFIX)
            left = Operation(start, self.end, operator, (operand,))
        else:
            left = self._suffixes(self._primary())
        while (level := _PRECEDENCE.get(self.peek().text, -1)) >= loosest:
            operator = self.take().text
            operands = [left]
            if operator == "?":
                operands.append(self.expression())
                self.expect(":")
            operands.append(self.expression(level + (operator not in ("?", "^", ".^"))))
            left = Operation(start, self.end, operator, tuple(operands))
        return left

    def listed(self, opening: str) -> tuple[Node, ...]:
        """Parse expressions in brackets. The first separator may be a density's bar."""
        self.expect(opening)
        items: list[Node] = []
        while not self.accept(_CLOSING[opening]):
            if items and not (len(items) == 1 and self.accept("|")):
                self.expect(",")
            if self.peek().text != _CLOSING[opening]:
                items.append(self.expression())
        return tuple(items)

    def indices(self) -> tuple[Node, ...]:
        self.expect("[")
        items = [self.index()]
        while self.accept(","):
            items.append(self.index())
        self.expect("]")
        return tuple(items)

    def index(self) -> Node:
        start = self.peek().start
        lower = self.optional()
        if self.accept(":"):
            upper = self.optional()
            return Range(start, self.end, lower, upper)
        return lower or Range(start, start, None, None)

    def optional(self) -> Node | None:
        return None if self.peek().text in (":", ",", "]", ";") else self.expression()

    def _primary(self) -> Node:
        token = self.peek()
        if token.kind in ("int", "real", "imaginary", "string"):
            return Literal(token.start, self.take().end, token.kind, token.text)
        if token.kind == "name":
            self.take()
            if self.peek().text != "(":
                return Name(token.start, token.end, token.text)
            arguments = self.listed("(")
            return Call(token.start, self.end, token.text, arguments)
        if token.text not in _CLOSING:
            raise self.error("an expression")
        items = self.listed(token.text)
        if token.text == "(" and len(items) == 1 and self.tokens[self.position - 2].text != ",":
            return Operation(token.start, self.end, "(", items)
        return Collection(token.start, self.end, token.text, items)

    def _suffixes(self, node: Node) -> Node:
        while True:
            if self.peek().text == "[":
                indices = self.indices()
                node = Index(node.start, self.end, node, indices)
            elif self.accept("'"):
                node = Operation(node.start, self.end, "'", (node,))
            elif self.accept("."):
                # In `t.1.2` the scanner sees the real number 1.2.
                if not all(part.isdecimal() for part in self.peek().text.split(".")):
                    raise self.error("a position in a tuple")
                for part in self.take().text.split("."):
                    node = Member(node.start, self.end, node, int(part))
            else:
                return node
