"""Stan programs from tokens, by recursive descent.

Stan's compiler is the judge of what is valid, and has seen a program before this does. So the
grammar here accepts all of current Stan and a little more, and checks no types.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from standfast.errors import InputError
from standfast.model.parse_expressions import BOUND, ExpressionParser
from standfast.model.syntax import (
    BLOCKS,
    Assignment,
    Block,
    Call,
    Declaration,
    For,
    Function,
    If,
    Increment,
    Jump,
    Node,
    Program,
    Range,
    Tilde,
    Type,
    While,
)

Parsed = TypeVar("Parsed")

_TYPES = {
    *("array", "tuple", "void", "int", "real", "vector", "row_vector", "matrix"),
    *("complex", "complex_vector", "complex_row_vector", "complex_matrix"),
    *("simplex", "unit_vector", "ordered", "positive_ordered"),
    *("sum_to_zero_vector", "sum_to_zero_matrix"),
    *("cov_matrix", "corr_matrix", "cholesky_factor_cov", "cholesky_factor_corr"),
    *("row_stochastic_matrix", "column_stochastic_matrix"),
}
_ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", ".*=", "./=")
_CONSTRAINTS = ("lower", "upper", "offset", "multiplier")


@lru_cache(maxsize=32)
def parse(text: str) -> Program:
    """Return the tree of a program whose includes are expanded, or raise InputError."""
    return Program(text, _whole(text, _Parser.blocks))


def parse_statement(text: str) -> Node:
    return _whole(text, _Parser.statement)


def parse_expression(text: str) -> Node:
    return _whole(text, _Parser.expression)


def _whole(text: str, rule: Callable[["_Parser"], Parsed]) -> Parsed:
    parser = _Parser(text)
    try:
        parsed = rule(parser)
    except RecursionError:
        raise InputError(f"the code is nested too deeply on line {parser.peek().line}") from None
    if parser.peek().kind != "end":
        raise parser.error("nothing more")
    return parsed


class _Parser(ExpressionParser):
    def blocks(self) -> dict[str, Block]:
        blocks = {}
        for name in BLOCKS:
            words = name.split()
            if [self.peek(i).text for i in range(len(words))] == words:
                self.position += len(words)
                blocks[name] = self._block(functions=name == "functions")
        return blocks

    def statement(self) -> Node:
        start, word = self.peek().start, self.peek().text
        if word == "{" and not self._opens_array():
            return self._block()
        if self.accept(";"):
            return Block(start, self.end, ())
        if self.accept("profile"):
            self.listed("(")
            inner = self._block()
            return Block(start, self.end, inner.statements)
        if self.accept("for"):
            self.expect("(")
            variable = self.take("name").text
            self.expect("in")
            over = self.index()
            self.expect(")")
            body = self.statement()
            return For(start, self.end, variable, over, body)
        if self.accept("while"):
            condition, body = self._condition(), self.statement()
            return While(start, self.end, condition, body)
        if self.accept("if"):
            condition, then = self._condition(), self.statement()
            otherwise = self.statement() if self.accept("else") else None
            return If(start, self.end, condition, then, otherwise)
        if word in ("return", "break", "continue"):
            self.take()
            value = self.optional()
            return Jump(start, self._semicolon(), word, value)
        if word == "target" and self.peek(1).text == "+=":
            self.position += 2
            increment = self.expression()
            return Increment(start, self._semicolon(), increment)
        if word in _TYPES:
            # The lone body of a loop or a branch may be a declaration.
            declarations = self._declarations()
            return Block(start, self.end, tuple(declarations))
        return self._simple_statement()

    def _opens_array(self) -> bool:
        """In ``{4, 2} ~ poisson(r);`` the braces close before any semicolon, and are not empty."""
        depth, filled = 0, False
        for ahead in range(len(self.tokens) - self.position):
            text = self.peek(ahead).text
            depth += (text == "{") - (text == "}")
            if text == ";" or not depth:
                return filled and not depth and self.peek(ahead + 1).text in ("~", "[")
            filled |= text not in ("{", "}")
        return False

    def _simple_statement(self) -> Node:
        left = self.expression()
        if self.peek().text in _ASSIGNMENTS:
            operator, value = self.take().text, self.expression()
            return Assignment(left.start, self._semicolon(), left, operator, value)
        if self.accept("~"):
            distribution, arguments = self.take("name").text, self.listed("(")
            truncation = self._truncation()
            return Tilde(left.start, self._semicolon(), left, distribution, arguments, truncation)
        if isinstance(left, Call):
            return Call(left.start, self._semicolon(), left.name, left.arguments)
        raise self.error('"~" or "="')

    def _truncation(self) -> Range | None:
        start = self.peek().start
        if not self.accept("T"):
            return None
        self.expect("[")
        lower = self.optional()
        self.expect(",")
        upper = self.optional()
        self.expect("]")
        return Range(start, self.end, lower, upper)

    def _condition(self) -> Node:
        self.expect("(")
        condition = self.expression()
        self.expect(")")
        return condition

    def _semicolon(self) -> int:
        self.expect(";")
        return self.end

    def _block(self, functions: bool = False) -> Block:
        start = self.peek().start
        self.expect("{")
        statements: list[Node] = []
        while not self.accept("}"):
            if functions:
                statements.append(self._function())
            elif self.peek().text in _TYPES:
                statements.extend(self._declarations())
            else:
                statements.append(self.statement())
        return Block(start, self.end, tuple(statements))

    def _declarations(self) -> list[Declaration]:
        kind = self._type()
        variables: list[tuple[str, Node | None]] = []
        while not variables or self.accept(","):
            name = self.take("name").text
            variables.append((name, self.expression() if self.accept("=") else None))
        end = self._semicolon()
        return [Declaration(kind.start, end, kind, name, value) for name, value in variables]

    def _function(self) -> Function:
        returns, name = self._type(), self.take("name").text
        self.expect("(")
        arguments: list[Declaration] = []
        while not self.accept(")"):
            if arguments:
                self.expect(",")
            start = self.peek().start
            self.accept("data")
            kind, argument = self._type(), self.take("name").text
            arguments.append(Declaration(start, self.end, kind, argument, None))
        body = None if self.accept(";") else self._block()
        return Function(returns.start, self.end, returns, name, tuple(arguments), body)

    def _type(self) -> Type:
        start = self.peek().start
        dims = self.indices() if self.accept("array") else ()
        if self.peek().text not in _TYPES:
            raise self.error("a type")
        base = self.take().text
        members: list[Type] = []
        if base == "tuple":
            self.expect("(")
            while not self.accept(")"):
                members.append(self._type())
                self.accept(",")
        limits: dict[str, Node] = {}
        if self.accept("<"):
            while not limits or self.accept(","):
                if self.peek().text not in _CONSTRAINTS:
                    raise self.error("lower, upper, offset or multiplier")
                key = self.take().text
                self.expect("=")
                limits[key] = self.expression(BOUND)
            self.expect(">")
        sizes = self.indices() if self.peek().text == "[" else ()
        return Type(start, self.end, base, dims, sizes, tuple(members), **limits)
